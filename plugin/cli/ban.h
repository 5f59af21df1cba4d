/* SPDX-License-Identifier: GPL-2.0-only */
/* What the files of `weir ban` share. */
#pragma once

#include "cli/cli.h"
#include "core/log.h"
#include "parts/ban/ban.h"

struct weir_ban_options {
    const struct weir_settings *settings;
    const char *config; /* as given with -c, or NULL */
    struct weir_bans *bans;
    struct weir_ban ban; /* the terms that the options give; jail and origin are NULL if not */
    const char *file;
    bool folders_in_doubt; /* a fault in the settings may hide state-dir or pin-dir */
    bool json, if_exists, remove, replace, incoming, allow;
    bool scheduled;      /* by the daemon */
    bool unresolved;     /* a host name has failed */
    int64_t max_shrink;  /* negative if it is not given */
    int64_t spare_since; /* when the process of --spare-process started, or 0 */
    char protocols[WEIR_LINE_SIZE];
    char **words; /* the arguments that are not options */
    int word_count;
};

/* Each returns an exit status. */
typedef int weir_ban_command(struct weir_ban_options *options);

weir_ban_command weir_ban_add, weir_ban_del, weir_ban_flush, weir_ban_allow;
weir_ban_command weir_ban_replace, weir_ban_refresh;
weir_ban_command weir_ban_list, weir_ban_check, weir_ban_status, weir_ban_serve;
