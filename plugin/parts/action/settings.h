/* SPDX-License-Identifier: GPL-2.0-only */
/* The settings under weir.actions, which docs/reference/settings.md describes. */
#pragma once

#include "core/tree.h"

#include <jansson.h>

/* Times are in milliseconds. Texts and nodes live as long as the tree. */
struct weir_action {
    const char *name;
    const struct weir_node *jails, *all_jails;
    bool on_ban, on_unban;
    int64_t timeout, retry_delay;
    uint32_t retries, queue;
    json_t *setup; /* as job.h says */
};

struct weir_actions {
    struct weir_action *items;
    size_t count, room;
};

/* Takes the weir: section. The actions must be freed even if it fails. */
int weir_actions_read(struct weir_actions *actions, const struct weir_node *section,
                      struct weir_error *error);
void weir_actions_free(struct weir_actions *actions);

#define WEIR_ACTIONS(name)                                                                         \
    __attribute__((cleanup(weir_actions_free))) struct weir_actions name = {0}

bool weir_action_is_for(const struct weir_action *action, const char *jail);
