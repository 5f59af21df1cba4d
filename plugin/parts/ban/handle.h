/* SPDX-License-Identifier: GPL-2.0-only */
/* What the files behind ban.h share. */
#pragma once

#include "core/eve.h"
#include "parts/ban/attach.h"
#include "parts/ban/lock.h"
#include "parts/ban/store.h"

struct weir_bans {
    char state_dir[PATH_MAX], folder[PATH_MAX];
    struct weir_lock_wait wait;
    struct weir_store *store;
    struct weir_maps maps;
    struct weir_survey survey;
    struct weir_eve *eve;
    struct weir_names mirrors;
    struct weir_ban_settings settings; /* as they were when the handle was opened */
    struct weir_error fault;           /* in those; no ban is added then */
    /* From the store, so that a process that was started with older settings cannot undo newer. */
    struct weir_ban_setup setup;
    struct weir_prefix_set allowed;
    int64_t settings_token;
    bool settled;  /* the attachments and the kernel's allow list fit those and the survey */
    bool attached; /* to some interface */
    struct weir_error trouble; /* with any other */
    int64_t booted;            /* weir_booted_ns(), when the lock was taken */
    bool offered, adopted;     /* the settings have been, to this file of the store and to any */
    struct weir_error damage;  /* that was found in the store, which the next lock replaces */
};

/* Returns the writers' lock, as a descriptor to close, with the handle up to date. */
int weir_bans_lock(struct weir_bans *bans, struct weir_error *error);

/* Whether to do again what ended with this result: once after damage to the store or a full disk,
 * and then for as long as the reserve lasts, if it may be spent. Start with tries at 0. */
bool weir_bans_again(struct weir_bans *bans, int result, bool spend, int *tries,
                     const struct weir_error *error);

/* For what cannot be done again: leaves damage to the next lock, and turns it into EIO. */
int weir_bans_note(struct weir_bans *bans, int result, const struct weir_error *error);

/* Unix time in milliseconds, by the clock as it was set when the lock was taken. */
static inline int64_t weir_bans_now(const struct weir_bans *bans)
{
    return (bans->booted + weir_uptime_ns()) / WEIR_NS_PER_MS;
}

/* Wakes those who watch for changes. */
void weir_bans_announce(int lock);

/* The functions below need the lock. */

/* Opens the store if it is not open, has moved or was found damaged. A damaged one is replaced. */
int weir_bans_open_store(struct weir_bans *bans, struct weir_error *error);

/* If the clock was set, moves the bans' times so that they keep what remains of them. */
int weir_bans_follow_clock(struct weir_bans *bans, struct weir_error *error);

/* Whether the maps hold what the store does. */
bool weir_bans_in_step(const struct weir_bans *bans);

/* Loads, fills and attaches whatever is missing, with room for so many more bans. */
int weir_bans_enforce(struct weir_bans *bans, size_t more, struct weir_error *error);

/* The same, but only if the program is loaded: removing or looking attaches nothing. */
int weir_bans_keep_up(struct weir_bans *bans, struct weir_error *error);

/* Fails if that left no interface with the program. */
int weir_bans_need_interface(const struct weir_bans *bans, struct weir_error *error);

int weir_bans_survey(struct weir_bans *bans, struct weir_error *error);

/* Makes the kernel's entries for a prefix those of the store. Gives those that it had. */
int weir_bans_refresh(struct weir_bans *bans, const struct weir_prefix *prefix,
                      struct weir_chain *before, struct weir_error *error);

/* Says that the maps hold what the store does. Until then, a kill leads to a rebuild. */
void weir_bans_mark(struct weir_bans *bans);

/* Removes up to a batch of expired bans, and returns how many. */
int weir_bans_reclaim(struct weir_bans *bans, struct weir_error *error);

/* Removes all of them, unless the disk is full: the kernel knows that they have expired. */
int weir_bans_reclaim_all(struct weir_bans *bans, struct weir_error *error);

/* Takes the sets of ports that no ban uses out of the kernel's map. It reads all bans. */
int weir_bans_prune_scopes(struct weir_bans *bans, struct weir_error *error);

/* record.c */

/* The key of a stored ban's scope. */
uint64_t weir_ban_scope_key(const struct weir_ban *ban);
