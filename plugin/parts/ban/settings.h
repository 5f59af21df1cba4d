/* SPDX-License-Identifier: GPL-2.0-only */
/* Reads the weir.ban section of the settings. */
#pragma once

#include "core/address_list.h"
#include "core/settings.h"
#include "parts/ban/ban.h"

/* In state-dir: the entries of `weir ban allow` that are names or have an expiry. */
#define WEIR_ALLOW_FILE "allow.list"
#define WEIR_MAX_SHRINK 50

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

/* weir.ban.lists.NAME. Its other texts live only as long as the settings' tree. */
struct weir_list_settings {
    char name[WEIR_JAIL_SIZE];
    const char *url, *file, *ca_file, *ports, *protocols;
    int64_t refresh_ms;
    uint32_t max_shrink;
    bool incoming, force;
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
    struct weir_address_list allow_entries;
    struct weir_prefix_set allow; /* what those stand for now */
    int64_t resolve_ms;
    struct weir_lists {
        struct weir_list_settings *items;
        size_t count, room;
    } lists;
};

/* A wrong section counts as none, and empties nothing. Free the settings even after a failure. */
int weir_ban_settings_read(const struct weir_settings *all, struct weir_ban_settings *settings,
                           struct weir_error *error);
void weir_ban_settings_free(struct weir_ban_settings *settings);

/* Appends all entries that may change by themselves: those of weir.ban.allow, of `weir ban allow`
 * and of each jail's ignoreip. */
void weir_ban_list_spared(const struct weir_settings *all, struct weir_address_list *list);

/* Resolves their host names, as weir_resolve_names() does. */
int weir_ban_resolve_spared(const struct weir_settings *all, bool only_new,
                            struct weir_error *error);
