// SPDX-License-Identifier: GPL-2.0-only
/* The host detector's hooks. A task is watched if it has an entry in weir_tasks. */
#include "bpf/host/act.bpf.h"
#include "bpf/host/bind.bpf.h"
#include "bpf/host/scan.bpf.h"
#include "bpf/host/signal.bpf.h"
#include "bpf/host/task_cache.bpf.h"

char LICENSE[] SEC("license") = "GPL";

/* Adds the task's calls to its profile, and reports what is left of its burst. */
__noinline int weir_settle(__u32 user)
{
    struct weir_host_task *state = own_state(bpf_get_current_task_btf());
    struct weir_host_profile *profile = state ? profile_of(state) : NULL;

    if (!profile)
        return 0;
    weir_host_count(profile, &state->track);
    if (profile->state != WEIR_HOST_NORMAL)
        weir_host_advance_state(&weir_control.model, profile, wall_clock());
    if (state->unreported && state->peak)
        weir_report(user, WEIR_HOST_ANOMALY, state->profile - 1, WEIR_HOST_NO_ACTION);
    if (!(state->track.frame[0] | state->track.frame[1]))
        state->unreported = 0; /* strays, which led to no alert */
    state->peak = 0;
    return 0;
}

/* For a call with anomalies in its frame. An event goes out at once if the LFC has reached a new
 * height or the task ends here; the other anomalies are counted, and go out with the batch. */
static __always_inline void react(const struct task_struct *task, struct weir_host_task *state,
                                  const struct weir_host_profile *profile, __u32 call,
                                  const struct weir_host_window *before, bool exec)
{
    __u32 lfc = weir_host_lfc(&weir_control.model, state->track.frame);
    __u32 action = respond(task, state, profile, lfc, exec);
    bool anomalous = state->track.frame[0] & 1, fatal = action > WEIR_HOST_DELAY;

    state->unreported += anomalous;
    if (anomalous)
        weir_note_odd_call(state, before->ids, before->filled, call, lfc);
    if (!fatal && !(anomalous && (action || lfc >= weir_control.model.alert_lfc)))
        return;
    state->last_call = call;
    state->last_lfc = lfc;
    state->last_window = *before;
    if (fatal || lfc > state->peak) {
        state->peak = lfc;
        weir_report(FOR_CALL, WEIR_HOST_ANOMALY, state->profile - 1, action);
    }
}

/* Returns whether the call is to be scored. */
static __always_inline bool catch_up(struct task_struct *task, struct weir_host_task *state,
                                     const struct weir_host_profile *profile, __u32 call,
                                     __u64 stack)
{
    if (weir_control.paused)
        return false;
    if (state->epoch != profile->epoch) {
        state->epoch = profile->epoch;
        state->track = (struct weir_host_track){};
        state->depth = state->unreported = state->peak = 0;
    }
    if (state->signals != profile->signals)
        hear_threads(task, state, profile);
    if (state->depth)
        notice_jump(task, state, stack);
    return !state->track.window.interrupted || !is_retry(&state->track.window, profile, call);
}

#define IS_SPECIAL(call, name)                                                                     \
    ((call) == weir_special[0].name || (call) == WEIR_HOST_COMPAT + weir_special[1].name)

/* The calls that signals bring with them stay out of the window. */
static __always_inline bool set_aside(struct weir_host_task *state,
                                      struct weir_host_profile *profile, __u32 call)
{
    if (IS_SPECIAL(call, restart))
        state->track.window.interrupted = WEIR_HOST_WHOLE;
    else if (IS_SPECIAL(call, rt_sigreturn) || IS_SPECIAL(call, sigreturn))
        leave_handler(state);
    else
        return false;
    if (!weir_control.paused)
        weir_host_note(profile, call);
    return true;
}

static __always_inline bool is_behind(const struct weir_host_task *state,
                                      const struct weir_host_profile *profile)
{
    return weir_control.paused | state->depth | state->track.window.interrupted |
           (state->epoch ^ profile->epoch) | (state->signals ^ profile->signals);
}

/* Not inlined, since its stack and that of the facts would be more than the kernel allows. */
static __noinline void take_call(struct task_struct *task, struct weir_host_task *state,
                                 struct weir_host_profile *profile, __u32 number,
                                 const struct pt_regs *regs)
{
    __u32 call = call_of(task, number), verdict;
    struct weir_host_window before;

    if (set_aside(state, profile, call) ||
        (is_behind(state, profile) && !catch_up(task, state, profile, call, regs->sp)))
        return;
    before = state->track.window;
    verdict = weir_host_observe(&weir_control.model, profile, &state->track, call);
    if (state->track.frame[0] | state->track.frame[1])
        react(task, state, profile, call, &before,
              IS_SPECIAL(call, execve) || IS_SPECIAL(call, execveat));
    if (verdict == WEIR_HOST_RETRAINS)
        weir_report(FOR_CALL, WEIR_HOST_OVER_LIMIT, state->profile - 1, WEIR_HOST_NO_ACTION);
    if (state->track.pending >= weir_control.model.batch)
        weir_settle(FOR_CALL);
    if (call < WEIR_HOST_COMPAT)
        cache_insert(task, state);
}

/* Apart from the hook, whose usual path then needs few registers and no stack. */
static __noinline void take_slowly(const __u64 *context)
{
    struct task_struct *task = bpf_get_current_task_btf();
    struct weir_host_task *state = own_state(task);
    struct weir_host_profile *profile = state ? profile_of(state) : NULL;

    if (!profile)
        return;
    follow_acts(task, state, context[1], pointer_to(context[0]));
    take_call(task, state, profile, context[1], pointer_to(context[0]));
}

/* The fast path refuses 32-bit calls by itself. */
static __always_inline bool carries_fact(const __u64 *context, __u64 number)
{
    __u32 act = weir_acts[bounded(number, WEIR_HOST_NUMBERS - 1)];

    return rarely(act) && is_followed(act, pointer_to(WEIR_READ(context[0])), false);
}

/* The context is the task's registers and the call's number. */
SEC("tp_btf/sys_enter")
int weir_call(const __u64 *context)
{
    struct task_struct *task = bpf_get_current_task_btf();
    struct cached_task *cached = cache_find(task->pid);

    if (rarely(!cached || carries_fact(context, context[1]) ||
               !pass_cached(task, cached, context[1])))
        take_slowly(context);
    return 0;
}

SEC("tp_btf/signal_deliver")
int BPF_PROG(weir_signal, int number, void *info, struct k_sigaction *action)
{
    struct task_struct *task = bpf_get_current_task_btf();
    struct weir_host_task *state = own_state(task);
    const struct pt_regs *regs = (const void *)bpf_task_pt_regs(task);
    struct weir_host_profile *profile = state ? profile_of(state) : NULL;

    if (!profile)
        return 0;
    if (state->awaited.act) /* the signal may be the thread's end */
        weir_finish_act(FOR_SIGNAL, state, 0);
    if (task->signal->nr_threads > 1) {
        hear_threads(task, state, profile);
        tell_threads(task, state, profile);
    }
    if (state->depth)
        notice_jump(task, state, regs->sp);
    if (call_was_interrupted(regs))
        state->track.window.interrupted = WEIR_HOST_BROKEN;
    if ((__u64)action->sa.sa_handler > SIG_IGN)
        enter_handler(state, regs->sp);
    if (number == SIGSTOP && state->delay_ns)
        announce_stop(task, state);
    return 0;
}

SEC("tp_btf/sched_process_fork")
int BPF_PROG(weir_fork, struct task_struct *parent, struct task_struct *child)
{
    const struct weir_host_task *old = own_state(parent);
    struct weir_host_task *state;

    if (parent->cgroups != child->cgroups)
        __sync_fetch_and_add(&weir_control.moves, 1);
    if (!old || !(state = new_state(child)))
        return 0;
    bpf_probe_read_kernel(state, sizeof(*state), old);
    state->track.pending = state->unreported = state->peak = state->episode = 0;
    state->track.counted = state->delay_ns = 0;
    state->owner.cgroup = cgroup_of(parent);
    if (state->adoption)
        state->adoption = WEIR_HOST_FOUND;
    if (child->mm == parent->mm) /* on a stack of its own, and so in no handler */
        state->depth = 0;
    return 0;
}

/* Of the task's latest call. */
static __always_inline bool is_alarming(const struct weir_host_task *state)
{
    return state->track.frame[0] & 1 &&
           weir_host_lfc(&weir_control.model, state->track.frame) >= weir_control.model.alert_lfc;
}

/* The execve itself has been judged already, at its entry and against the old profile. The frame
 * carries over, so that a new program is no way out of it. Leaves the program's key in scratch, and
 * returns the owner that started it. Apart from the hook, for the sake of the stack. */
static __noinline __u32 change_program(struct scratch *scratch, struct task_struct *task,
                                       struct weir_host_task *state,
                                       const struct linux_binprm *binary)
{
    __u32 starter = state->owner.profile, slot;
    struct weir_host_profile *profile;

    find_script(scratch, task, binary);
    slot = find_slot(scratch, task);
    if ((profile = profile_of(state)) && !weir_control.paused && !is_alarming(state))
        note_start(profile, slot);
    bind(state, slot);
    state->script.calls = state->awaited.act = 0;
    choose_owner(task, state, state->owner, slot, role_as_owner(scratch, task));
    if (!(profile = profile_at(slot)))
        return starter;
    __sync_fetch_and_add(&profile->starts, !weir_control.paused);
    if (take_version(profile, task))
        weir_report(FOR_EXEC, WEIR_HOST_REPLACED, slot, WEIR_HOST_NO_ACTION);
    weir_settle(FOR_EXEC);
    return starter;
}

SEC("tp_btf/sched_process_exec")
int BPF_PROG(weir_exec, struct task_struct *task, int old_pid, struct linux_binprm *binary)
{
    struct weir_host_task *state = state_of(task);
    struct scratch *scratch = scratch_for(FOR_EXEC);
    __u32 starter;

    cache_write_back(old_pid, state);
    if (state && state->doomed) /* in case the first signal could not be sent */
        bpf_send_signal(SIGKILL);
    if (!scratch || (state && state->doomed))
        return 0;
    weir_settle(FOR_EXEC);
    if (!in_scope(scratch, task, state)) {
        bpf_task_storage_delete(&weir_tasks, task);
        return 0;
    }
    if (!(state = new_state(task)))
        return 0;
    starter = change_program(scratch, task, state, binary);
    weir_begin_facts(FOR_EXEC, state->owner.profile - 1);
    if (starter)
        weir_take_start(starter);
    return 0;
}

/* Only the task that connects puts a socket into this state. */
SEC("tp_btf/inet_sock_set_state")
int BPF_PROG(weir_connect, const struct sock *sock, int old, int new)
{
    const struct weir_host_task *state;

    if (new != TCP_SYN_SENT)
        return 0;
    state = state_of(bpf_get_current_task_btf());
    if (state && state->profile)
        weir_judge_socket(FOR_CONNECT, state->owner.profile - 1, address_of(sock),
                          WEIR_HOST_CONNECTS, false);
    return 0;
}

SEC("tp_btf/sched_process_exit")
int BPF_PROG(weir_exit, struct task_struct *task)
{
    if (task->pid == weir_control.own_tid)
        weir_control.orphaned = 1;
    return weir_settle(FOR_EXIT);
}

SEC("tp_btf/cgroup_attach_task")
int BPF_PROG(weir_move)
{
    __sync_fetch_and_add(&weir_control.moves, 1);
    return 0;
}
