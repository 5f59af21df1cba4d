/* SPDX-License-Identifier: GPL-2.0-only */
/* Keeps signals, which come at any time, from making new sequences. */
#pragma once

#include "bpf/host/event.bpf.h"

/* A handler's stack is below the interrupted one by at least the kernel's signal frame. */
#define SIGNAL_FRAME 512

#define OUTER(state, level) ((state)->outer[bounded(level, WEIR_HOST_HANDLERS - 1)])

/* Past the limit, handlers are only counted, and the window that they broke into is given up. */
static __always_inline void enter_handler(struct weir_host_task *state, __u64 stack)
{
    if (state->depth < WEIR_HOST_HANDLERS) {
        OUTER(state, state->depth).stack = stack;
        OUTER(state, state->depth).window = state->track.window;
        if (state->depth >= weir_control.model.handlers)
            OUTER(state, state->depth).window.filled = 0;
    }
    state->depth++;
    state->track.window = (struct weir_host_window){};
}

static __always_inline void leave_handler(struct weir_host_task *state)
{
    __u32 level = state->depth - 1;

    if (state->depth)
        state->depth = level;
    if (level < WEIR_HOST_HANDLERS)
        state->track.window = OUTER(state, level).window;
    else
        state->track.window = (struct weir_host_window){};
}

/* A handler that leaves by siglongjmp makes no sigreturn, but the stack pointer shows it. The
 * calls after the jump start a window of their own, as they do not follow from any before. */
static __always_inline void notice_jump(const struct task_struct *task,
                                        struct weir_host_task *state, __u64 stack)
{
    __u64 alternate = task->sas_ss_sp, size = task->sas_ss_size, outer;

    if (stack - alternate < size)
        return;
    for (int level = 0; level < WEIR_HOST_HANDLERS && level < state->depth; level++) {
        outer = state->outer[level].stack;
        if (stack + SIGNAL_FRAME > outer || outer - alternate < size) {
            state->depth = level;
            state->track.window = (struct weir_host_window){};
            return;
        }
    }
}

/* A signal that one thread takes can break off the calls of others, unseen: it may have woken
 * them first, or stop them all. They learn of it from the leader at their next call. */
static __always_inline void tell_threads(struct task_struct *task, struct weir_host_task *state,
                                         struct weir_host_profile *profile)
{
    struct weir_host_task *leader = state_of(task->group_leader);

    state->signals = __sync_fetch_and_add(&profile->signals, 1) + 1;
    if (leader)
        leader->signalled = state->signals;
}

static __always_inline void hear_threads(struct task_struct *task, struct weir_host_task *state,
                                         const struct weir_host_profile *profile)
{
    const struct weir_host_task *leader = state_of(task->group_leader);

    if (leader && !weir_leq(leader->signalled, state->signals))
        state->track.window.interrupted |= WEIR_HOST_PERHAPS_BROKEN;
    state->signals = profile->signals;
}

/* Whether this is the broken-off call again, restarted by the kernel or retried by the program.
 * In doubt it is taken for that only if it would be a new sequence. */
static __always_inline bool is_retry(struct weir_host_window *window,
                                     const struct weir_host_profile *profile, __u32 call)
{
    __u32 id = profile->call[call % WEIR_HOST_CALLS] % WEIR_HOST_IDS, known;
    bool sure = window->interrupted & WEIR_HOST_BROKEN;

    window->interrupted = WEIR_HOST_WHOLE;
    if (!window->filled || id != window->ids % WEIR_HOST_IDS)
        return false;
    known = weir_host_look_up(profile, id, window->ids);
    return sure || window->filled & ~(profile->state == WEIR_HOST_NORMAL ? known >> 8 : known);
}
