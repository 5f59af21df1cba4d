/* SPDX-License-Identifier: GPL-2.0-only */
/* Datasets of addresses and the reputation lists. They decide rules for a flow, but can change at
 * any time, so the kernel is told of each change. */
#pragma once

#include "suricata/engine/reader.h"

/* The datasets that one engine's rules use. */
struct weir_host_lists {
    WEIR_VECTOR(struct weir_dataset_use) uses;
    uint32_t writes; /* WEIR_WRITES_SOURCE and WEIR_WRITES_TARGET */
    struct weir_host_lists *next;
};

/* Also starts to watch them. */
int weir_host_lists_find(struct weir_host_lists *lists, const Signature *first);
void weir_host_lists_clear(struct weir_host_lists *lists);

bool weir_writes_dataset(const Signature *signature);

/* Gates the rule if it looks up ip.src or ip.dst. */
void weir_read_datasets(const Signature *signature, struct weir_rule *rule);

/* Whether the datasets let the signature do anything with this packet now. Adds to the
 * WEIR_LIMIT_ flags of its source and of its target. */
bool weir_datasets_allow(const struct weir_host_lists *lists, const Signature *signature,
                         const Packet *packet, uint32_t *const limits[2]);

enum weir_dataset_trust {
    WEIR_DATASETS_WATCHED,
    WEIR_DATASETS_WRITTEN, /* by a rule, so a host's other packets interrupt the skipping */
    WEIR_DATASETS_UNWATCHED,
};

/* The worst of those that the signature looks up. */
enum weir_dataset_trust weir_dataset_trust(const struct weir_host_lists *lists,
                                           const Signature *signature);

/* A reload fills the reputation table while the old rules still use it. */
void weir_reputation_loads(bool loading);
bool weir_reputation_is_loading(void);

/* Call after each command on the unix socket. Suricata 7 clears a dataset without a trace. */
void weir_notice_cleared_datasets(void);
