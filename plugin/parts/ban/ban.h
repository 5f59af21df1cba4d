/* SPDX-License-Identifier: GPL-2.0-only */
/* Bans: drops packets from listed source prefixes in the kernel. SQLite holds the truth, and the
 * pinned maps derive from it. Any number of processes and handles may work on bans at once. A
 * handle is for one thread at a time.
 *
 * The headers in this folder are public. Those in its subfolders are for the ban part alone:
 *   store/   bans.db and the writers' lock
 *   kernel/  the BPF program, its maps and its hooks
 *   sync/    the handle, which keeps the kernel in sync with the store */
#pragma once

#include "core/address_list.h"
#include "core/settings.h"
#include "core/text.h"

#define WEIR_JAIL_SIZE 128
#define WEIR_REASON_SIZE 512
#define WEIR_ALLOW_MAX 100000
#define WEIR_MANUAL_JAIL "manual"
#define WEIR_LIST_REASON "block list"
/* Among a ban's protocols, it limits the ban to packets that open a connection. */
#define WEIR_INCOMING "incoming"
/* Bans in one transaction. This bounds the memory, and how long other writers wait. */
#define WEIR_BAN_BATCH 4096

/* A ban is known by its prefix, jail and origin. Texts that do not apply are NULL or empty. */
struct weir_ban {
    struct weir_prefix prefix;
    const char *jail;
    const char *origin;    /* the node of the fleet that made it, if not this one */
    const char *ports;     /* such as "ssh,1000:2000"; all if none are given */
    const char *protocols; /* such as "tcp,udp"; if none are given, all that have those ports */
    const char *reason;    /* any bytes; cut to WEIR_REASON_SIZE */
    int64_t since;         /* Unix time in milliseconds; 0 stands for now */
    int64_t expires;       /* the same, or WEIR_FOREVER */
    uint32_t failures;     /* that led to it, for its EVE record */
    bool force;            /* even if it is very wide, or covers a gateway or a resolver */
    bool only_new;         /* refuse it with -EEXIST in place of changing one that exists */
    bool unrecorded;       /* the caller writes its EVE record */
    uint64_t drops;        /* in a listing */
};

/* The expiry, as a number that can be compared. */
static inline int64_t weir_ban_end(const struct weir_ban *ban)
{
    return ban->expires == WEIR_FOREVER ? INT64_MAX : ban->expires;
}

/* Whether the text can name a jail or a node. */
bool weir_ban_is_name(const char *name);
#define WEIR_BAD_NAME "a jail's or node's name must be 1 to 127 bytes of printable UTF-8"

/* A copy owns its texts, none of which is NULL. False if memory ran out. */
bool weir_ban_copy(struct weir_ban *copy, const struct weir_ban *ban);
void weir_ban_free_copy(struct weir_ban *copy);

/* weir_ban_from_json() keeps the fields that the object lacks. Its texts point into the object. */
json_t *weir_ban_json(const struct weir_ban *ban);
int weir_ban_from_json(const json_t *object, struct weir_ban *ban, struct weir_error *error);

/* Reads Unix seconds as milliseconds, if the object has that key. False if they are no time. */
bool weir_ban_read_time(const json_t *object, const char *key, int64_t *time, int64_t if_null);

struct weir_bans;

/* Takes what it needs from the settings. To take new ones, open another handle. If weir.ban is
 * wrong, the handle works with the stored settings, but adds no ban. */
int weir_bans_open(const struct weir_settings *settings, struct weir_bans **bans,
                   struct weir_error *error);
void weir_bans_close(struct weir_bans *bans);

/* One process at a time holds the writers' lock. It may be stopped, so the daemon limits its wait.
 */
#define WEIR_LOCK_LONG_SECONDS 2    /* a longer wait is logged */
#define WEIR_LOCK_WAY_OUT_SECONDS 3 /* after these, lifting and detaching go on without it */
#define WEIR_LOCK_STATUS_SECONDS 4  /* and after these, a status tells of the holder */

struct weir_lock_wait {
    double seconds;    /* after these the wait fails with ENOLCK; 0 waits for as long as it takes */
    int stop_fd;       /* if positive: once it is readable, the wait fails with ECANCELED */
    double since;      /* monotonic time from which the lock has been found taken, or 0 */
    bool lifts_anyway; /* in place of ENOLCK, weir_bans_remove() goes on without the lock */
};

/* weir_bans_open() with a limit on each call's wait for the lock. If the lock is taken now, the
 * first call that gets it finishes the opening. */
int weir_bans_open_waiting(const struct weir_settings *settings, struct weir_lock_wait wait,
                           struct weir_bans **bans, struct weir_error *error);

/* Whether the handle's last tries have all found the lock taken, for at least so long. */
bool weir_bans_finds_lock_taken(const struct weir_bans *bans, double seconds);

/* Fails with what is wrong in weir.ban. */
int weir_bans_check_settings(const struct weir_bans *bans, struct weir_error *error);

/* code is -EPERM for what is protected or allowed, -ENOSPC for a full map, else -EINVAL. */
typedef void weir_ban_refusal(size_t index, int code, const char *why, void *data);

/* Stores the bans in one transaction, enforces them and writes their EVE records. One that exists
 * takes the new expiry, ports and reason. Returns how many were not refused. Fails with
 * ENETDOWN if they are stored, but no interface has the program yet. */
int weir_bans_add(struct weir_bans *bans, const struct weir_ban *list, size_t count,
                  weir_ban_refusal *refused, void *data, struct weir_error *error);

/* A block list, which is all that its jail holds. */
struct weir_ban_list {
    struct weir_ban terms; /* of each ban */
    const struct weir_prefix_set *prefixes;
    uint32_t max_shrink; /* in percent */
    weir_ban_refusal *refused;
    void *data;
    size_t count, added, removed, refusals; /* the result */
};

/* Makes this node's bans in the jail those of the list, in one transaction and with one EVE record.
 * What both the old and the new list have is enforced throughout. Fails with ERANGE, and changes
 * nothing, if the list is empty or has shrunk too much. ENETDOWN is as above. */
int weir_bans_replace(struct weir_bans *bans, struct weir_ban_list *list, struct weir_error *error);

/* Fails if these could not be the jail, ports and protocols of a ban. */
int weir_ban_check_fields(const char *jail, const char *ports, const char *protocols,
                          struct weir_error *error);

/* Selects bans. A NULL field matches every ban. */
struct weir_ban_filter {
    const struct weir_prefix *prefix; /* exactly this */
    const char *jail;
    const char *origin; /* "" for those made here */
    /* For weir_bans_remove() only. */
    const char *reason;
    int64_t spare_since; /* if not 0, spares those that began between this Unix ms and now */
    bool only_endless;
    bool exact_jail; /* spares fail2ban's side jail */
};

/* Visits the bans that have not expired, in the order of their addresses, until visit returns
 * other than 0. The ban's texts last for that call only. Returns how many it visited. */
typedef int weir_ban_visitor(const struct weir_ban *ban, void *data);
int weir_bans_list(struct weir_bans *bans, const struct weir_ban_filter *filter,
                   weir_ban_visitor *visit, void *data, struct weir_error *error);

/* The same for the bans that cover a prefix, the narrowest first. */
int weir_bans_covering(struct weir_bans *bans, const struct weir_prefix *prefix,
                       weir_ban_visitor *visit, void *data, struct weir_error *error);

/* Lifts the bans that any of the filters picks, and returns how many. found, unless it is NULL,
 * has a flag for each filter, which is set if that picked any. */
int weir_bans_remove(struct weir_bans *bans, const struct weir_ban_filter *filters, size_t count,
                     bool *found, struct weir_error *error);

/* Adds to or removes from the allow list, in one transaction. The list also has the entries of
 * weir.ban.allow. */
int weir_bans_allow(struct weir_bans *bans, const struct weir_address_list *entries, bool allowed,
                    weir_ban_refusal *refused, void *data, struct weir_error *error);
const struct weir_prefix_set *weir_bans_allowed(const struct weir_bans *bans);

/* The names and expiring prefixes that weir_bans_allow() has added, each with its expiry or 0. */
json_t *weir_bans_timed_entries(const struct weir_bans *bans, struct weir_error *error);

uint32_t weir_bans_capacity(const struct weir_bans *bans);

/* The allowed prefix or own address that keeps all bans from this prefix, or NULL. */
const struct weir_prefix *weir_bans_exemption(struct weir_bans *bans,
                                              const struct weir_prefix *prefix);

/* Adds to the list the gateways and resolvers, which no ban covers unless it is forced. */
void weir_bans_list_protected(struct weir_bans *bans, struct weir_prefixes *list);

/* Checks the program, the maps and each interface, and fixes what is wrong. */
int weir_bans_restore(struct weir_bans *bans, struct weir_error *error);

/* A cheap weir_bans_restore(), to call often. Returns how many expired bans it reclaimed. */
int weir_bans_maintain(struct weir_bans *bans, struct weir_error *error);

/* Removes everything from the kernel. It is the way out when all else fails, so it needs neither
 * the store nor the ban settings. Returns 1, or 0 if there was nothing. */
int weir_bans_detach(const struct weir_settings *settings, struct weir_error *error);

/* The ban part's object in `weir status`. */
json_t *weir_bans_status(struct weir_bans *bans, struct weir_error *error);

/* An inotify descriptor that becomes readable when any process may have changed a ban. */
int weir_bans_watch(const struct weir_bans *bans, struct weir_error *error);

/* Visits, as it is now, each ban of this node that was added or changed after the cursor, and each
 * of any node that was lifted; one that is gone expires at 0. Moves the cursor to the end, and
 * returns 1. Returns 0 if it cannot tell, as for a cursor of -1. visit must not use the handle. */
int weir_bans_changes(struct weir_bans *bans, int64_t *cursor, weir_ban_visitor *visit, void *data,
                      struct weir_error *error);

/* By how much the bans' times have been shifted in all, because the system clock was set. */
int weir_bans_clock_steps(struct weir_bans *bans, int64_t *sum_ms, struct weir_error *error);

enum weir_ban_event {
    WEIR_BAN_ADDED,
    WEIR_BAN_CHANGED,
    WEIR_BAN_REMOVED,
    WEIR_BAN_EXPIRED,
};

struct weir_eve;

/* Writes the EVE record of the event. */
void weir_ban_record(struct weir_eve *eve, enum weir_ban_event event, const struct weir_ban *ban);
