/* SPDX-License-Identifier: GPL-2.0-only */
/* The handle behind ban.h, and the layer that keeps the kernel's maps in sync with the store.
 * The sections below are in the order of their calls: each uses only those after it. */
#pragma once

#include "core/eve.h"
#include "parts/ban/kernel/attach.h"
#include "parts/ban/store/lock.h"
#include "parts/ban/store/store.h"

struct weir_bans {
    char state_dir[PATH_MAX], folder[PATH_MAX]; /* of the store, and of the pins */
    int lock; /* the writers' lock; negative while it is not held */
    struct weir_lock_wait wait;
    struct weir_store *store;
    struct weir_maps maps;
    struct weir_host_network network;
    struct weir_eve *eve;
    struct weir_ban_settings settings; /* as they were when the handle was opened */
    struct weir_error settings_error;  /* no ban is added while this is set */
    /* The settings in force, as read from the store. */
    struct weir_ban_setup setup;
    struct weir_prefix_set allowed;
    int64_t settings_token;
    struct weir_address_list timed_file; /* just WEIR_ALLOW_FILE */
    struct weir_address_set timed;       /* what that stood for when it was last stored */
    bool offered;    /* the handle's settings were offered to the present file of the store */
    bool adopted;    /* they were offered to any file */
    bool configured; /* the attachments and the kernel's allow list fit the settings and the network
                      */
    bool attached;   /* the program blocks on some interface */
    struct weir_error last_error; /* why it does not on any other */
    int64_t booted;               /* weir_booted_ns(), when the lock was taken */
    struct weir_error corruption; /* if set, the store is salvaged when the lock is next taken */
};

/* Unix time in milliseconds, by the clock as it was set when the lock was taken. */
static inline int64_t weir_bans_now(const struct weir_bans *bans)
{
    return (bans->booted + weir_uptime_ns()) / WEIR_NS_PER_MS;
}

/* add.c */

/* Fails with EPERM if the ban may not cover its prefix. */
int weir_bans_check_protected(const struct weir_bans *bans, const struct weir_ban *ban,
                              struct weir_error *why);

/* remove.c; these need the lock. */

/* Removes up to a batch of expired bans, and returns how many. */
int weir_bans_reclaim(struct weir_bans *bans, struct weir_error *error);

/* Removes all expired bans, unless the disk is full: the kernel ignores them anyway. */
int weir_bans_reclaim_all(struct weir_bans *bans, struct weir_error *error);

/* with_lock.c */

enum weir_retry {
    WEIR_NO_RETRY,           /* corruption is deferred */
    WEIR_RETRY,              /* once, after a corrupt store was salvaged or the disk was full */
    WEIR_RETRY_WITH_RESERVE, /* and then while there is reserved disk space to free */
};

/* An operation returns this to be called again, after other writers have had a chance. */
#define WEIR_NEXT_BATCH (-EINPROGRESS)

typedef int weir_bans_operation(struct weir_bans *bans, void *data, struct weir_error *error);

/* Takes the writers' lock, brings the handle up to date, and returns the result of the operation,
 * which may be NULL. */
int weir_bans_with_lock(struct weir_bans *bans, enum weir_retry retry, weir_bans_operation *operate,
                        void *data, struct weir_error *error);

/* Lets an operation give up the lock before it returns. */
void weir_bans_unlock(struct weir_bans *bans);

/* For work that cannot be repeated: turns EUCLEAN into EIO, and leaves the salvage for later. */
int weir_bans_defer_corruption(struct weir_bans *bans, int result, const struct weir_error *error);

/* queued_lifts.c */

/* weir_bans_remove() for when the lock cannot be had. */
int weir_bans_queue_lifts(struct weir_bans *bans, const struct weir_ban_filter *filters,
                          size_t count, bool *found, struct weir_error *error);
bool weir_bans_has_queued_lifts(const struct weir_bans *bans);

/* Needs the lock. Removes from the store what was lifted in that way. */
int weir_bans_apply_queued_lifts(struct weir_bans *bans, struct weir_error *error);

/* salvage.c; from here on, all need the lock. */

/* Replaces the corrupt store, which must be closed, with what can be read from it. */
int weir_bans_salvage(struct weir_bans *bans, struct weir_error *error);

/* stored_settings.c */

/* Reads the setup and the allow list again, if they have changed. */
int weir_bans_read_stored_settings(struct weir_bans *bans, struct weir_error *error);

/* Stores the handle's own settings, unless the stored ones take precedence. */
int weir_bans_adopt_settings(struct weir_bans *bans, struct weir_error *error);

/* Brings the allow list up to date with WEIR_ALLOW_FILE, its names and the time, in the open
 * transaction. Returns 1 if anything differed. */
int weir_bans_put_timed(struct weir_bans *bans, struct weir_error *error);

/* The same as a transaction of its own, if there is need. A failure is logged. */
void weir_bans_follow_timed(struct weir_bans *bans);

/* Ends a transaction that changed no ban, and so needs no rebuild of the maps. */
int weir_bans_commit_settings(struct weir_bans *bans, int result, bool was_in_sync,
                              struct weir_error *error);

/* prune.c */

/* Takes the port scopes that no ban uses out of the kernel's map. It reads all bans. */
int weir_bans_prune_scopes(struct weir_bans *bans, struct weir_error *error);

/* sync.c */

/* Whether the maps hold what the store does. */
bool weir_bans_in_sync(const struct weir_bans *bans);

/* Records that the maps hold what the store does. A kill before this leads to a rebuild. */
void weir_bans_mark_synced(struct weir_bans *bans);

/* Has the next sync replace a program of another build, if that may not understand the ban. */
void weir_bans_need_program_for(struct weir_bans *bans, const struct weir_ban *ban);

/* Loads, fills and attaches whatever is missing, with room for so many more bans. */
int weir_bans_sync(struct weir_bans *bans, size_t more, struct weir_error *error);

/* Syncs only if the program is loaded, since removing or listing bans must attach nothing. */
int weir_bans_sync_if_loaded(struct weir_bans *bans, struct weir_error *error);

/* Makes the kernel's entries for a prefix those of the store. Gives the entries that it had. */
int weir_bans_sync_prefix(struct weir_bans *bans, const struct weir_prefix *prefix,
                          struct weir_chain *before, struct weir_error *error);

/* Fails with ENETDOWN if the last sync left no interface with the program. */
int weir_bans_need_interface(const struct weir_bans *bans, struct weir_error *error);

/* Reads the host's interfaces, addresses and routes again, if they have changed. */
int weir_bans_read_network(struct weir_bans *bans, struct weir_error *error);
