/* SPDX-License-Identifier: GPL-2.0-only */
/* What the files behind ban.h share. */
#pragma once

#include "ban/attach.h"
#include "ban/store.h"
#include "core/eve.h"

struct weir_bans {
    char state_dir[PATH_MAX], folder[PATH_MAX];
    struct weir_store *store;
    struct weir_maps maps;
    struct weir_survey survey;
    struct weir_eve *eve;
    struct weir_names mirrors;
    struct weir_ban_settings settings; /* as they were when the handle was opened */
    /* From the store, so that a process that was started with older settings cannot undo newer. */
    struct weir_ban_setup setup;
    struct weir_set allowed;
    int64_t settings_token;
    bool settled;  /* the attachments and the kernel's allow list fit those and the survey */
    bool attached; /* to some interface */
    struct weir_error trouble; /* with any other */
};

/* Returns the writers' lock, as a descriptor to close, with the handle up to date. */
int weir_bans_lock(struct weir_bans *bans, struct weir_error *error);

/* Wakes those who watch for changes. */
void weir_bans_announce(int lock);

/* The functions below need the lock. */

/* Whether the maps hold what the store does. */
bool weir_bans_in_step(const struct weir_bans *bans);

/* Loads, fills and attaches whatever is missing, with room for so many more bans. */
int weir_bans_enforce(struct weir_bans *bans, size_t more, struct weir_error *error);

/* The same, but only if the program is loaded: removing or looking attaches nothing. */
int weir_bans_keep_up(struct weir_bans *bans, struct weir_error *error);

/* Fails if that left no interface with the program. */
int weir_bans_need_interface(const struct weir_bans *bans, struct weir_error *error);

int weir_bans_survey(struct weir_bans *bans, struct weir_error *error);

/* Lists the interfaces that should have the program. why names any that cannot. */
int weir_bans_wanted(const struct weir_bans *bans, struct weir_indexes *wanted,
                     struct weir_error *why);

/* Makes the kernel's entries for a prefix those of the store. Gives those that it had. */
int weir_bans_refresh(struct weir_bans *bans, const struct weir_prefix *prefix,
                      struct weir_chain *before, struct weir_error *error);

/* Says that the maps hold what the store does. Until then, a kill leads to a rebuild. */
void weir_bans_mark(struct weir_bans *bans);

/* Removes up to a batch of expired bans, and returns how many. */
int weir_bans_reclaim(struct weir_bans *bans, struct weir_error *error);

/* record.c */

/* The key of a stored ban's scope. */
uint64_t weir_ban_scope_key(const struct weir_ban *ban);
