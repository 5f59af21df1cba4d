/* SPDX-License-Identifier: GPL-2.0-only */
/* Tells user space what happened, and responds to anomalies. */
#pragma once

#include "bpf/host/model.h"
#include "bpf/host/path.bpf.h"

/* As weir's own PID namespace numbers it; 0 if that does not hold the task. */
static __always_inline __u32 tid_of(const struct task_struct *task)
{
    const struct pid *pid = BPF_CORE_READ(task, thread_pid);
    const struct upid *number =
        (const void *)&pid->numbers[0] + weir_control.pid_level * bpf_core_type_size(struct upid);

    if (BPF_CORE_READ(pid, level) < weir_control.pid_level ||
        (__u64)BPF_CORE_READ(number, ns) != weir_control.pid_space)
        return 0;
    return BPF_CORE_READ(number, nr);
}

static __always_inline __u32 pid_of(const struct task_struct *task)
{
    return tid_of(BPF_CORE_READ(task, group_leader));
}

static __always_inline struct weir_host_event *start_event(const struct task_struct *task,
                                                           __u32 type, __u32 slot)
{
    struct weir_host_event *event = bpf_ringbuf_reserve(&weir_events, sizeof(*event), 0);

    if (!event) {
        __sync_fetch_and_add(&weir_control.lost_events, 1);
        return NULL;
    }
    __builtin_memset(event, 0, __builtin_offsetof(struct weir_host_event, parents) + 8);
    event->arguments_size = 0;
    event->cgroup[0] = 0;
    event->type = type;
    event->slot = slot;
    event->pid = pid_of(task);
    event->tid = tid_of(task);
    event->uid = BPF_CORE_READ(task, real_cred, uid.val);
    BPF_CORE_READ_STR_INTO(&event->comm, task, comm);
    return event;
}

static __always_inline void name_parents(struct weir_host_event *event,
                                         const struct task_struct *task)
{
    for (int level = 0; level < WEIR_HOST_PARENTS; level++) {
        task = BPF_CORE_READ(task, real_parent, group_leader);
        event->parents[level].pid = tid_of(task);
        BPF_CORE_READ_STR_INTO(&event->parents[level].comm, task, comm);
        if (!event->parents[level].pid)
            break;
    }
}

/* Of the running task. They are for the reader: nothing is judged by them. */
static __always_inline void copy_arguments(struct weir_host_event *event,
                                           const struct task_struct *task)
{
    __u64 start = BPF_CORE_READ(task, mm, arg_start);
    __u64 size = BPF_CORE_READ(task, mm, arg_end) - start;
    __u64 kept = bounded(size < WEIR_HOST_ARGUMENTS ? size : WEIR_HOST_ARGUMENTS - 1,
                         WEIR_HOST_ARGUMENTS - 1);

    if (!bpf_probe_read_user(event->arguments, kept, pointer_to(start)))
        event->arguments_size = size;
}

/* Sends the task's burst so far, or the fact in scratch, and returns whether it could. A global
 * function, so that the verifier checks it once. */
__noinline int weir_report(__u32 user, __u32 type, __u32 slot, __u32 action)
{
    struct task_struct *task = bpf_get_current_task_btf();
    struct weir_host_task *state = state_of(task);
    struct scratch *scratch = scratch_for(user);
    struct weir_host_event *event;

    if (!state || !scratch)
        return 0;
    spell_cgroup(scratch, task);
    event = start_event(task, type, slot);
    if (!event)
        return 0;
    bpf_probe_read_kernel_str(event->cgroup, sizeof(event->cgroup), scratch->text);
    name_parents(event, task);
    if (weir_control.model.arguments)
        copy_arguments(event, task);
    event->program = state->profile;
    event->action = action;
    if (type == WEIR_HOST_NEW_FACT) {
        bpf_probe_read_kernel(&event->fact, sizeof(event->fact), &scratch->fact);
        bpf_probe_read_kernel_str(event->path, sizeof(event->path), scratch->path);
        __builtin_memcpy(event->address, scratch->remote, sizeof(event->address));
        event->port = scratch->port;
    } else if (type == WEIR_HOST_ANOMALY) {
        event->lfc = state->last_lfc;
        event->count = state->unreported;
        event->delay_ns = action == WEIR_HOST_DELAY ? state->delay_ns : 0;
        event->call = state->last_call;
        event->episode = state->episode;
        event->window = state->last_window;
        state->unreported = 0;
    }
    bpf_ringbuf_submit(event, 0);
    return 1;
}

/* Keeps an anomalous call for `weir host accept`. Global, for the sake of the caller's stack. */
__noinline int weir_note_odd_call(struct weir_host_task *state, __u64 ids, __u32 filled, __u32 call,
                                  __u32 lfc)
{
    struct weir_host_odd_call odd = {.ids = ids, .call = call, .filled = filled};
    __u8 nothing = 0;

    if (!state)
        return 0;
    if (lfc == 1 || !state->episode)
        state->episode = __sync_fetch_and_add(&weir_control.episodes, 1) + 1;
    odd.episode = state->episode;
    odd.slot = state->profile - 1;
    if (!bpf_map_lookup_elem(&weir_odd_calls, &odd))
        bpf_map_update_elem(&weir_odd_calls, &odd, &nothing, BPF_ANY);
    return 0;
}

static __always_inline __u32 choose_action(const struct weir_host_profile *profile, __u32 lfc,
                                           bool exec)
{
    if (!profile->responds || profile->state != WEIR_HOST_NORMAL)
        return WEIR_HOST_NO_ACTION;
    if (lfc > profile->response.kill_above)
        return WEIR_HOST_KILL;
    if (exec && lfc > profile->response.exec_above)
        return WEIR_HOST_STOP_EXEC;
    return lfc > profile->response.delay_above ? WEIR_HOST_DELAY : WEIR_HOST_NO_ACTION;
}

static __always_inline __u64 delay_for(const struct weir_host_response *response, __u32 lfc)
{
    if (lfc > 62 || response->delay_ns > response->max_delay_ns >> lfc)
        return response->max_delay_ns;
    return response->delay_ns << lfc;
}

static __always_inline long note_stop(__u32 pid, __u64 delay)
{
    __u64 due = bpf_ktime_get_ns() + delay;

    return bpf_map_update_elem(&weir_stopped, &pid, &due, BPF_ANY);
}

/* The entry comes first: no process is stopped that the guard does not know of. */
static __always_inline long stop(struct weir_host_task *state, __u32 pid, __u64 delay)
{
    if (weir_control.orphaned || note_stop(pid, delay))
        return -1;
    state->delay_ns = delay;
    return bpf_send_signal_thread(SIGSTOP);
}

/* Returns the action that was taken. */
static __always_inline __u32 respond(const struct task_struct *task, struct weir_host_task *state,
                                     const struct weir_host_profile *profile, __u32 lfc, bool exec)
{
    __u32 action = choose_action(profile, lfc, exec), pid;

    state->delay_ns = 0;
    if (!action || (pid = pid_of(task)) <= 1)
        return WEIR_HOST_NO_ACTION;
    state->doomed |= action != WEIR_HOST_DELAY;
    if (action == WEIR_HOST_DELAY ? stop(state, pid, delay_for(&profile->response, lfc))
                                  : bpf_send_signal(SIGKILL)) {
        __sync_fetch_and_add(&weir_control.failed_responses, 1);
        return WEIR_HOST_NO_ACTION;
    }
    if (action == WEIR_HOST_KILL)
        __sync_fetch_and_add(&weir_control.kills, 1);
    else if (action == WEIR_HOST_STOP_EXEC)
        __sync_fetch_and_add(&weir_control.stopped_execs, 1);
    return action;
}

/* The delay runs from the moment of the stop, so a SIGCONT cannot overtake its SIGSTOP. */
static __always_inline void announce_stop(const struct task_struct *task,
                                          struct weir_host_task *state)
{
    struct weir_host_event *event;

    note_stop(pid_of(task), state->delay_ns);
    __sync_fetch_and_add(&weir_control.delays, 1);
    event = start_event(task, WEIR_HOST_STOPPED, state->profile - 1);
    if (event) {
        event->delay_ns = state->delay_ns;
        bpf_ringbuf_submit(event, 0);
    }
    state->delay_ns = 0;
}
