/* SPDX-License-Identifier: GPL-2.0-only */
/* Bans. SQLite holds the truth, and the kernel's pinned maps derive from it. Any number of
 * processes and handles may work on them at once. A handle is for one thread at a time. */
#pragma once

#include "core/address.h"
#include "core/settings.h"

#define WEIR_JAIL_SIZE 128
#define WEIR_REASON_SIZE 512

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
    uint64_t drops;        /* in a listing */
};

struct weir_bans;

/* Takes what it needs from the settings. To take new ones, open another handle. */
int weir_bans_open(const struct weir_settings *settings, struct weir_bans **bans,
                   struct weir_error *error);
void weir_bans_close(struct weir_bans *bans);

/* code is -EPERM for what is protected or allowed, -ENOSPC for a full map, else -EINVAL. */
typedef void weir_ban_refusal(size_t index, int code, const char *why, void *data);

/* Stores the bans in one transaction, enforces them and writes their EVE records. One that exists
 * takes the new expiry, ports and reason. Returns how many were not refused. */
int weir_bans_add(struct weir_bans *bans, const struct weir_ban *list, size_t count,
                  weir_ban_refusal *refused, void *data, struct weir_error *error);

/* Fails if these could not be the jail, ports and protocols of a ban. */
int weir_ban_check_terms(const char *jail, const char *ports, const char *protocols,
                         struct weir_error *error);

/* Picks bans. What is NULL picks all. */
struct weir_ban_filter {
    const struct weir_prefix *prefix; /* exactly this */
    const char *jail;
    const char *origin; /* "" for those made here */
};

/* Visits the bans that have not expired, in the order of their addresses, until visit returns
 * other than 0. The ban's texts last for that call only. Returns how many it visited. */
typedef int weir_ban_visitor(const struct weir_ban *ban, void *data);
int weir_bans_list(struct weir_bans *bans, const struct weir_ban_filter *filter,
                   weir_ban_visitor *visit, void *data, struct weir_error *error);
