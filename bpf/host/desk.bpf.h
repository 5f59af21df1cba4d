/* SPDX-License-Identifier: GPL-2.0-only */
/* Finding a task's storage costs as much as checking its call. So a thread with nothing unusual in
 * hand keeps its window at a desk in a plain array, if the one for its id is free. It leaves the
 * desk before anything else looks at its state. */
#pragma once

#include "bpf/host/event.bpf.h"

#define DESKS 16384

struct desk {
    __u32 tid;  /* 0 if free */
    __u32 slot; /* NO_SLOT makes the thread leave at its next call */
    __u64 born; /* tells the thread from a later one with its id */
    struct weir_host_window window;
    __u32 epoch, signals, pending;
} __attribute__((aligned(64)));

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(map_flags, BPF_F_MMAPABLE); /* which aligns the desks with cache lines */
    __uint(max_entries, DESKS);
    __type(key, __u32);
    __type(value, struct desk);
} weir_desks SEC(".maps");

static __always_inline struct desk *desk_for(__u32 tid)
{
    __u32 index = tid % DESKS;

    return bpf_map_lookup_elem(&weir_desks, &index);
}

static __always_inline struct desk *desk_of(__u32 tid)
{
    struct desk *desk = desk_for(tid);

    return desk && desk->tid == tid ? desk : NULL;
}

static __always_inline void take_desk(const struct task_struct *task,
                                      const struct weir_host_task *state)
{
    struct desk *desk = desk_for(task->pid);

    if (!desk || desk->tid || state->depth || state->track.window.interrupted ||
        state->track.frame[0] | state->track.frame[1] ||
        __sync_val_compare_and_swap(&desk->tid, 0, task->pid))
        return;
    desk->born = task->start_time;
    desk->window = state->track.window;
    desk->epoch = state->epoch;
    desk->signals = state->signals;
    desk->pending = state->track.pending;
    desk->slot = state->profile - 1;
}

/* For the running thread only. The state may be NULL. */
static __always_inline void leave_desk(__u32 tid, struct weir_host_task *state)
{
    struct desk *desk = desk_of(tid);

    if (!desk)
        return;
    if (state && desk->slot == state->profile - 1) {
        state->track.window = desk->window;
        state->track.pending = desk->pending;
    }
    desk->born = 0;
    __sync_lock_test_and_set(&desk->tid, 0);
}

static __always_inline struct weir_host_task *own_state(struct task_struct *task)
{
    struct weir_host_task *state = state_of(task);

    leave_desk(task->pid, state);
    return state;
}

/* Returns false, having done nothing, unless the call is as usual in every way. */
static __always_inline bool pass_at_desk(const struct task_struct *task, struct desk *desk,
                                         __u64 number)
{
    const struct weir_host_profile *profile = profile_at(desk->slot);

    if (rarely(!profile || number >= WEIR_HOST_NUMBERS || in_compat_call(task) ||
               desk->born != task->start_time ||
               weir_control.paused | (desk->epoch ^ profile->epoch) |
                   (desk->signals ^ profile->signals) ||
               desk->pending + 1 >= weir_control.model.batch ||
               !weir_host_pass_known(profile, &desk->window, number)))
        return false;
    desk->pending++;
    return true;
}
