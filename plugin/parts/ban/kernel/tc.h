/* SPDX-License-Identifier: GPL-2.0-only */
/* Finds and attaches programs at tc ingress, which has two hooks: tcx programs (Linux 6.6), and
 * after them the qdisc's filters. Each program or filter can take a packet away from all later
 * ones. */
#pragma once

#include "core/bpf.h"

#include "core/util.h"

/* Where one program stands at a hook. */
struct weir_tc_place {
    uint32_t program;  /* its id, or 0 if it is not there */
    uint32_t priority; /* of a filter */
    bool behind;       /* something that is not weir's comes first, or would */
};

struct weir_tc_place weir_tcx_find(unsigned int ifindex, uint32_t program);

/* The folder of the pins tells our filter from that of a weir with another pin-dir. */
struct weir_tc_place weir_filter_find(const char *folder, unsigned int ifindex);

/* Adds the filter as early as it can go, or gives ours this program. */
int weir_filter_attach(const char *folder, unsigned int ifindex, int program);
int weir_filter_detach(const char *folder, unsigned int ifindex);

/* Adds a qdisc for filters. False if there is one already. */
bool weir_qdisc_add(unsigned int ifindex);
void weir_qdisc_remove_if_empty(unsigned int ifindex);
