/* SPDX-License-Identifier: GPL-2.0-only */
/* Lookahead pairs, the states of a profile and the locality frame. The kernel, the daemon and
 * `weir host replay` all run this code, at the same time on the same memory, without a lock. */
#pragma once

#include "bpf/host/host.h"

#ifdef __bpf__
#include "bpf/host/kernel.bpf.h"
#endif

#define WEIR_HOST_EACH_CELL(bits) (0x0001000100010001ULL * (bits))

enum weir_host_verdict {
    WEIR_HOST_KNOWN,
    WEIR_HOST_ANOMALOUS,
    WEIR_HOST_RETRAINS, /* anomalous, and the profile has gone back to training for it */
};

enum weir_host_pass {
    WEIR_HOST_WIPE,    /* empty the training table */
    WEIR_HOST_ADD,     /* add the training table to the testing table */
    WEIR_HOST_RESTORE, /* add the testing table to the training table */
};

struct weir_host_sweep {
    struct weir_host_profile *profile;
    __u64 pass;
};

static __attribute__((unused)) long weir_host_sweep_word(__u64 index, void *context)
{
    const struct weir_host_sweep *sweep = context;
    __u64 training, word, wanted;

    if (index >= WEIR_HOST_CELLS / 4)
        return 1;
    training = WEIR_HOST_EACH_CELL(index < WEIR_HOST_CALLS / 4 ? WEIR_HOST_TRAINED : 0xff);
    word = WEIR_READ(sweep->profile->words[index]);
    if (sweep->pass == WEIR_HOST_WIPE)
        wanted = word & ~training;
    else if (sweep->pass == WEIR_HOST_ADD)
        wanted = word | (word & training) << 8;
    else
        wanted = word | (word >> 8 & training);
    if (word & ~wanted)
        __sync_fetch_and_and(&sweep->profile->words[index], ~word | wanted);
    if (wanted & ~word)
        __sync_fetch_and_or(&sweep->profile->words[index], wanted & ~word);
    return 0;
}

WEIR_INLINE void weir_host_sweep(struct weir_host_profile *profile, enum weir_host_pass pass)
{
    struct weir_host_sweep sweep = {profile, pass};

#ifdef __bpf__
    bpf_loop(WEIR_HOST_CELLS / 4, weir_host_sweep_word, &sweep, 0);
#else
    for (__u64 index = 0; !weir_host_sweep_word(index, &sweep); index++)
        ;
#endif
}

WEIR_INLINE bool weir_host_shift(struct weir_host_profile *profile, __u32 from, __u32 to)
{
    return __sync_val_compare_and_swap(&profile->state, from, to) == from;
}

WEIR_INLINE void weir_host_sensitize(struct weir_host_profile *profile)
{
    profile->learned = 0;
    profile->train_count = profile->modified_at = 0;
    weir_host_shift(profile, WEIR_HOST_FROZEN, WEIR_HOST_TRAINING);
    weir_host_sweep(profile, WEIR_HOST_WIPE);
}

/* The counts start again, or an old profile would need four times its age to freeze. True if the
 * profile was normal. */
WEIR_INLINE bool weir_host_tolerize(struct weir_host_profile *profile)
{
    profile->train_count = profile->modified_at = 0;
    profile->strays = 0;
    return __sync_lock_test_and_set(&profile->state, WEIR_HOST_TRAINING) == WEIR_HOST_NORMAL;
}

/* For a new version of the program. It starts from all that was accepted of the old one, even if
 * an attack has wiped the training table since. */
WEIR_INLINE bool weir_host_start_new_version(struct weir_host_profile *profile)
{
    if (!weir_host_tolerize(profile))
        return false;
    weir_host_sweep(profile, WEIR_HOST_RESTORE);
    profile->learned = 1;
    return true;
}

/* Training is added to testing, never copied over it: after a wipe, only testing knows the work
 * that the program has not repeated since. */
WEIR_INLINE void weir_host_accept(struct weir_host_profile *profile)
{
    weir_host_sweep(profile, WEIR_HOST_ADD);
}

WEIR_INLINE void weir_host_normalize(struct weir_host_profile *profile)
{
    weir_host_accept(profile);
    profile->strays = 0;
    WEIR_WRITE(profile->state, WEIR_HOST_NORMAL);
}

/* Freezes a profile that has stopped growing, and makes it normal when it has waited. */
WEIR_INLINE void weir_host_advance_state(const struct weir_host_model *model,
                                         struct weir_host_profile *profile, __u64 now)
{
    __u64 grown = profile->modified_at ? profile->modified_at : 1;

    if (profile->state == WEIR_HOST_TRAINING &&
        profile->train_count > grown * model->freeze_ratio) {
        profile->frozen_at = now;
        weir_host_shift(profile, WEIR_HOST_TRAINING, WEIR_HOST_FROZEN);
    }
    if (profile->state == WEIR_HOST_FROZEN && now >= profile->frozen_at + model->normal_wait_ns) {
        weir_host_accept(profile);
        weir_host_shift(profile, WEIR_HOST_FROZEN, WEIR_HOST_NORMAL);
    }
}

/* Tasks count on their own and add up in batches, so that CPUs do not fight over the counters. */
WEIR_INLINE void weir_host_count(struct weir_host_profile *profile, struct weir_host_track *track)
{
    __sync_fetch_and_add(&profile->calls, track->pending);
    __sync_fetch_and_add(&profile->train_count, track->pending);
    track->counted += track->pending;
    track->pending = 0;
}

WEIR_INLINE __u32 weir_host_ones(__u64 bits)
{
    bits -= bits >> 1 & 0x5555555555555555ULL;
    bits = (bits & 0x3333333333333333ULL) + (bits >> 2 & 0x3333333333333333ULL);
    return ((bits + (bits >> 4)) & 0x0f0f0f0f0f0f0f0fULL) * 0x0101010101010101ULL >> 56;
}

/* Counted from the frame each time, so that it cannot disagree with it. */
WEIR_INLINE __u32 weir_host_lfc(const struct weir_host_model *model, const __u64 frame[2])
{
    __u32 size = model->frame;

    if (size <= 64)
        return weir_host_ones(frame[0] << ((64 - size) & 63));
    return weir_host_ones(frame[0]) + weir_host_ones(frame[1] << ((128 - size) & 63));
}

WEIR_INLINE void weir_host_set(struct weir_host_profile *profile, __u64 cell, __u32 bits)
{
    __u64 half = cell / 2;

    __asm__ volatile("" : "+r"(half)); /* the verifier must see the check on this very register */
    if (half < WEIR_HOST_CELLS / 2)
        __sync_fetch_and_or(&profile->halves[half], bits << (cell % 2 * 16));
}

/* Gives the call an id, which also records for good that it was made. */
WEIR_INLINE __u32 weir_host_meet(struct weir_host_profile *profile, __u32 call)
{
    __u32 *half = &profile->halves[call % WEIR_HOST_CALLS / 2];
    __u32 shift = call % 2 * 16, id = __sync_fetch_and_add(&profile->ids, 1) + 1;

    if (id > WEIR_HOST_SHARED_ID)
        id = WEIR_HOST_SHARED_ID;
    for (int attempt = 0; attempt < 4; attempt++) {
        __u32 old = WEIR_READ(*half);

        if (old >> shift & WEIR_HOST_SHARED_ID)
            break;
        __sync_val_compare_and_swap(half, old, old | id << shift);
    }
    return WEIR_READ(*half) >> shift & 0xffff;
}

/* For a call that is recorded but stays out of the window; it takes up no id. */
WEIR_INLINE void weir_host_note(struct weir_host_profile *profile, __u32 call)
{
    if (!(profile->call[call % WEIR_HOST_CALLS] & WEIR_HOST_TRAINED))
        weir_host_set(profile, call % WEIR_HOST_CALLS, WEIR_HOST_TRAINED | WEIR_HOST_SHARED_ID);
}

/* Bit d-1 of each byte: that table has the pair at distance d. */
WEIR_INLINE __u32 weir_host_look_up(const struct weir_host_profile *profile, __u32 id, __u64 ids)
{
    const __u16 *row = profile->pair[id % WEIR_HOST_IDS];
    __u32 found = 0;

#ifdef __clang__
#pragma unroll
#endif
    for (int back = 0; back < WEIR_HOST_WINDOW - 1; back++)
        found |= row[(ids >> 8 * back) % WEIR_HOST_IDS] & 0x0101U << back;
    return found;
}

WEIR_INLINE void weir_host_learn(struct weir_host_profile *profile, struct weir_host_track *track,
                                 __u32 call, __u32 id, __u32 missing)
{
    __u64 row = WEIR_HOST_CALLS + id % WEIR_HOST_IDS * WEIR_HOST_IDS;

    for (int back = 0; back < WEIR_HOST_WINDOW - 1; back++)
        weir_host_set(profile, row + (track->window.ids >> 8 * back) % WEIR_HOST_IDS,
                      missing & 1U << back);
    weir_host_set(profile, call % WEIR_HOST_CALLS, WEIR_HOST_TRAINED);
    weir_host_count(profile, track);
    profile->modified_at = profile->train_count;
    profile->learned = 1;
    weir_host_shift(profile, WEIR_HOST_FROZEN, WEIR_HOST_TRAINING);
}

/* Stray anomalies mean that the program's usage has drifted. A burst that raises an alert clears
 * their count, so that an attack cannot turn detection off by going on. */
WEIR_INLINE __u32 weir_host_blame(const struct weir_host_model *model,
                                  struct weir_host_profile *profile, __u32 lfc)
{
    __sync_fetch_and_add(&profile->anomalies, 1);
    if (lfc >= model->alert_lfc) {
        profile->strays = 0;
        return WEIR_HOST_ANOMALOUS;
    }
    if (!model->anomaly_limit || __sync_fetch_and_add(&profile->strays, 1) < model->anomaly_limit)
        return WEIR_HOST_ANOMALOUS;
    return weir_host_tolerize(profile) ? WEIR_HOST_RETRAINS : WEIR_HOST_ANOMALOUS;
}

/* A call that one of the tables lacks, or lacks a pair of. */
WEIR_INLINE __u32 weir_host_judge(const struct weir_host_model *model,
                                  struct weir_host_profile *profile, struct weir_host_track *track,
                                  __u32 call, __u32 cell, __u32 missing, bool normal)
{
    __u32 verdict = WEIR_HOST_KNOWN, lfc;

    if (normal && track->window.filled && (missing >> 8 || !(cell & WEIR_HOST_TESTED))) {
        track->frame[0] |= 1;
        lfc = weir_host_lfc(model, track->frame);
        verdict = weir_host_blame(model, profile, lfc);
        if (lfc > model->wipe_lfc) {
            if (profile->learned)
                weir_host_sensitize(profile);
            return verdict;
        }
    }
    if (missing & 0xff || !(cell & WEIR_HOST_TRAINED))
        weir_host_learn(profile, track, call, cell, missing);
    return verdict;
}

WEIR_INLINE void weir_host_slide(const struct weir_host_profile *profile,
                                 struct weir_host_window *window, __u32 id)
{
    window->ids = window->ids << 8 | id % WEIR_HOST_IDS;
    window->filled = (window->filled << 1 | 1) & profile->span;
}

/* The fast path of weir_host_observe() for a known call, with an id of its own, in a clean
 * frame; the caller counts it. For any other call it does nothing, and returns false. */
WEIR_INLINE bool weir_host_pass_known(const struct weir_host_profile *profile,
                                      struct weir_host_window *window, __u64 call)
{
    __u32 tables = 1 + profile->state / WEIR_HOST_NORMAL * 0x100;
    __u32 cell = profile->call[call % WEIR_HOST_CALLS];

    if (WEIR_HOST_TRAINED * tables & ~cell || cell % WEIR_HOST_IDS == WEIR_HOST_SHARED_ID ||
        window->filled * tables & ~weir_host_look_up(profile, cell, window->ids))
        return false;
    weir_host_slide(profile, window, cell);
    return true;
}

/* Tests and learns one call. Returns an enum weir_host_verdict. */
WEIR_INLINE __u32 weir_host_observe(const struct weir_host_model *model,
                                    struct weir_host_profile *profile,
                                    struct weir_host_track *track, __u32 call)
{
    /* The state is read first: by the time it is normal, the testing table is whole. */
    __u32 tables = WEIR_READ(profile->state) == WEIR_HOST_NORMAL ? 0x0101 : 0x0001;
    __u32 cell = WEIR_READ(profile->call[call % WEIR_HOST_CALLS]);
    __u32 verdict = WEIR_HOST_KNOWN, missing;

    if (__builtin_expect(!(cell & WEIR_HOST_SHARED_ID), 0))
        cell = weir_host_meet(profile, call);
    missing = track->window.filled * tables & ~weir_host_look_up(profile, cell, track->window.ids);
    track->frame[1] = track->frame[1] << 1 | track->frame[0] >> 63;
    track->frame[0] <<= 1;
    track->pending++;
    if (__builtin_expect(missing | (WEIR_HOST_TRAINED * tables & ~cell), 0))
        verdict = weir_host_judge(model, profile, track, call, cell, missing, tables >> 8);
    weir_host_slide(profile, &track->window, cell);
    return verdict;
}
