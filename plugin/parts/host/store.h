/* SPDX-License-Identifier: GPL-2.0-only */
/* What the saved profiles say about a program. Needs no daemon, and only reads. */
#pragma once

#include "bpf/host/host.h"
#include "core/util.h"

#include <string.h>

/* The calls are indexed by number, plus WEIR_HOST_COMPAT for 32-bit ones. The number
 * WEIR_HOST_NUMBERS - 1 stands for any that is out of range, x32 calls among them.
 *
 * The execve that starts a program belongs to its parent's profile. Calls that a seccomp filter
 * refused were not seen. A script has a profile for each interpreter; they are merged here, and the
 * state is that of the least trained. */
struct weir_host_summary {
    struct weir_host_key key;
    WEIR_VECTOR(uint64_t) other_images; /* of the same path, which are other programs */
    enum weir_host_state state;
    bool seen[WEIR_HOST_CALLS];     /* ever made, anomalous calls too */
    bool accepted[WEIR_HOST_CALLS]; /* those in testing, and unless it is normal, in training */
    uint64_t calls, anomalies;
    uint64_t starts;      /* 0: its start was never seen, so those calls are missing */
    bool started_unknown; /* it started a program that has no profile */
    WEIR_VECTOR(struct weir_host_key)
    started; /* the other programs it started, unless in an alert */
};

/* The executable may be relative, or a symbolic link. -ENOENT if it has no profile. With a NULL
 * image it takes the host's own file, or else the only image that there is. */
int weir_host_summary_read(struct weir_host_summary *summary, const char *state_dir,
                           const char *executable, const uint64_t *image, struct weir_error *error);
void weir_host_summary_free(struct weir_host_summary *summary);

static inline bool weir_host_same_program(const struct weir_host_key *one,
                                          const struct weir_host_key *other)
{
    return one->image == other->image && !strcmp(one->path, other->path);
}

/* "training", "frozen" or "normal". */
const char *weir_host_state_name(enum weir_host_state state);
