/* SPDX-License-Identifier: GPL-2.0-only */
/* state-dir/history.db: the latest bans that jails or an operator have made, with the lines that
 * led to them. `weir ban check` shows it, and the actions follow it. Block lists, imports, the
 * fleet and fail2ban write nothing to it. No ban depends on it. */
#pragma once

#include "parts/ban/ban.h"

struct weir_history_entry {
    int64_t id; /* rises with each entry */
    struct weir_ban ban;
    struct weir_prefix source; /* the address that failed last, which the ban may have widened */
    const char *lines;         /* printable, each ended by a newline; or NULL */
};

/* The file is opened at the first use, and made at the first
 * entry. A damaged one is set aside. */
struct weir_history {
    char state_dir[PATH_MAX];
    struct sqlite3 *db;
    struct sqlite3_stmt *statements[5];
};

void weir_history_init(struct weir_history *history, const char *state_dir);
void weir_history_close(struct weir_history *history);

int weir_history_add(struct weir_history *history, const struct weir_history_entry *entries,
                     size_t count, struct weir_error *error);

/* The entry's texts last for that call only. An error that it returns is passed on. */
typedef int weir_history_visitor(const struct weir_history_entry *entry, void *data);

/* Visits the entries of exactly this prefix, the latest first. */
int weir_history_of(struct weir_history *history, const struct weir_prefix *prefix,
                    weir_history_visitor *visit, void *data, struct weir_error *error);

/* Visits up to WEIR_BAN_BATCH entries that follow an id. */
int weir_history_after(struct weir_history *history, int64_t id, weir_history_visitor *visit,
                       void *data, struct weir_error *error);

/* The id of the latest entry, or 0. */
int weir_history_end(struct weir_history *history, int64_t *id, struct weir_error *error);

/* The entry's lines as a list. */
json_t *weir_history_lines(const struct weir_history_entry *entry);
