/* SPDX-License-Identifier: GPL-2.0-only */
/* Reads the weir.ban section of the settings. */
#pragma once

#include "core/prefix_set.h"
#include "core/settings.h"

enum weir_ban_attach {
    WEIR_BAN_AUTO,
    WEIR_BAN_GENERIC,
    WEIR_BAN_TC,
    WEIR_BAN_NATIVE,
};

/* Where and how the kernel enforces bans. */
struct weir_ban_setup {
    struct weir_names interfaces;
    uint32_t attach; /* enum weir_ban_attach */
    uint32_t capacity;
    uint64_t source; /* stands for the file that it was read from */
};

struct weir_ban_settings {
    bool given; /* there is such a section */
    /* The sources whose lack of such a section empties the stored settings: the files that were
     * read, if they were read whole. */
    uint64_t emptied[2];
    char config[PATH_MAX];     /* the file that was asked for, which may be Suricata's */
    bool dry_run;              /* there are jails, but neither they nor a fleet will make a ban */
    struct weir_names mirrors; /* weir.offload.mirror: interfaces that carry only copies */
    struct weir_ban_setup setup;
    struct weir_prefix_set allow; /* the caller frees its items, also after a failure */
};

/* A wrong section counts as none, and empties nothing. */
int weir_ban_settings_read(const struct weir_settings *all, struct weir_ban_settings *settings,
                           struct weir_error *error);
