/* SPDX-License-Identifier: GPL-2.0-only */
/* Attaches the program that forwards skipped packets, at an interface's tc ingress. */
#pragma once

#include <stdint.h>

struct weir_tc_hook {
    unsigned int ifindex; /* 0 while nothing is attached */
    int link_fd;          /* with tcx, which ends with the process */
    uint32_t priority;    /* else, of a filter. One that is left behind does nothing. */
};

/* Returns -1 and sets errno if it fails. */
int weir_tc_hook_attach(struct weir_tc_hook *hook, unsigned int ifindex, int program);
void weir_tc_hook_detach(struct weir_tc_hook *hook);
