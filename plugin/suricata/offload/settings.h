/* SPDX-License-Identifier: GPL-2.0-only */
/* The weir.offload section. docs/reference/settings.md describes each setting. */
#pragma once

#include "core/tree.h"

#include <limits.h>

/* The reason code of an interface on which Suricata captures nothing for now. */
#define WEIR_NO_SOCKET "no-socket"

struct weir_settings;

enum weir_mode {
    WEIR_MODE_EXACT,
    WEIR_MODE_AUDIT,
    WEIR_MODE_PACKET,
    WEIR_MODE_OFF,
};

struct weir_offload_settings {
    enum weir_mode mode;
    struct weir_names mirror;
    bool is_inline;
    bool offline;
    int64_t lag; /* in milliseconds */
    uint32_t max_flows;
    char report[PATH_MAX];
    bool explain;
};

/* Fails for the first wrong setting, but still takes the others. */
int weir_offload_settings_read(const struct weir_node *section,
                               struct weir_offload_settings *settings, struct weir_error *error);

/* For other parts: whatever can be read of the section. */
struct weir_offload_settings weir_offload_settings_of(const struct weir_settings *all);

const char *weir_mode_name(enum weir_mode mode);
