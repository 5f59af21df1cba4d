/* SPDX-License-Identifier: GPL-2.0-only */
/* The fast path for system calls. Looking up a task's storage costs as much as checking its call,
 * so a thread with no recent anomaly and no signal in progress keeps its window in an array that
 * is indexed by thread id. The entry is written back before anything else reads the task's state.
 */
#pragma once

#include "bpf/host/event.bpf.h"

#define TASK_CACHE_SIZE 16384

struct cached_task {
    __u32 tid;  /* 0 if free */
    __u32 slot; /* NO_SLOT evicts the entry at the thread's next call */
    __u64 born; /* tells the thread from a later one with its id */
    struct weir_host_window window;
    __u32 epoch, signals, pending;
} __attribute__((aligned(64)));

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(map_flags, BPF_F_MMAPABLE); /* which aligns the entries with cache lines */
    __uint(max_entries, TASK_CACHE_SIZE);
    __type(key, __u32);
    __type(value, struct cached_task);
} weir_task_cache SEC(".maps");

static __always_inline struct cached_task *cache_entry(__u32 tid)
{
    __u32 index = tid % TASK_CACHE_SIZE;

    return bpf_map_lookup_elem(&weir_task_cache, &index);
}

static __always_inline struct cached_task *cache_find(__u32 tid)
{
    struct cached_task *cached = cache_entry(tid);

    return cached && cached->tid == tid ? cached : NULL;
}

static __always_inline void cache_insert(const struct task_struct *task,
                                         const struct weir_host_task *state)
{
    struct cached_task *cached = cache_entry(task->pid);

    if (!cached || cached->tid || state->depth || state->track.window.interrupted ||
        state->awaited.act || state->script.calls ||
        state->track.frame[0] | state->track.frame[1] ||
        __sync_val_compare_and_swap(&cached->tid, 0, task->pid))
        return;
    cached->born = task->start_time;
    cached->window = state->track.window;
    cached->epoch = state->epoch;
    cached->signals = state->signals;
    cached->pending = state->track.pending;
    cached->slot = state->profile - 1;
}

/* For the running thread only. The state may be NULL. */
static __always_inline void cache_write_back(__u32 tid, struct weir_host_task *state)
{
    struct cached_task *cached = cache_find(tid);

    if (!cached)
        return;
    if (state && cached->slot == state->profile - 1) {
        state->track.window = cached->window;
        state->track.pending = cached->pending;
    }
    cached->born = 0;
    __sync_lock_test_and_set(&cached->tid, 0);
}

static __always_inline struct weir_host_task *own_state(struct task_struct *task)
{
    struct weir_host_task *state = state_of(task);

    cache_write_back(task->pid, state);
    return state;
}

/* Returns false, having done nothing, unless the call is as usual in every way. */
static __always_inline bool pass_cached(const struct task_struct *task, struct cached_task *cached,
                                        __u64 number)
{
    const struct weir_host_profile *profile = profile_at(cached->slot);

    if (rarely(!profile || number >= WEIR_HOST_NUMBERS || in_compat_call(task) ||
               cached->born != task->start_time ||
               weir_control.paused | (cached->epoch ^ profile->epoch) |
                   (cached->signals ^ profile->signals) ||
               cached->pending + 1 >= weir_control.model.batch ||
               !weir_host_pass_known(profile, &cached->window, number)))
        return false;
    cached->pending++;
    return true;
}
