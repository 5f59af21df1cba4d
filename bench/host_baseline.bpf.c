// SPDX-License-Identifier: GPL-2.0-only
/* What the host detector is measured against: a hook that does nothing, and one of ebpH's shape.
 * That has a hash of threads and a hash of profiles, a hook on each side of a call, a stack of
 * sequences kept as arrays, and two whole tables for each profile. It watches one process tree. */
#include "bpf/host/kernel.bpf.h"

#define CALLS 450
#define SEQUENCES 4
#define SIGRETURN 15

char LICENSE[] SEC("license") = "GPL";

struct table {
    __u8 flags[CALLS][CALLS];
    __u64 train_count, last_mod_count;
};

struct profile {
    struct table train, test;
    __u64 normal, anomalies;
};

struct sequence {
    __u64 calls[WEIR_HOST_WINDOW], count;
};

struct thread {
    struct sequence stack[SEQUENCES];
    __u64 top, should_pop, profile, frame_at, lfc;
    __u8 frame[WEIR_HOST_FRAME];
};

struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(max_entries, 4096);
    __type(key, __u32);
    __type(value, struct thread);
} threads SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(max_entries, 32);
    __type(key, __u64);
    __type(value, struct profile);
} profiles SEC(".maps");

static struct profile blank_profile;
static struct thread blank_thread;
__u32 root; /* the process whose children are watched */
__u64 observed;

static __always_inline struct thread *this_thread(void)
{
    __u32 tid = bpf_get_current_pid_tgid();

    return bpf_map_lookup_elem(&threads, &tid);
}

SEC("tp_btf/sys_enter")
int empty(void *context)
{
    return 0;
}

SEC("tp_btf/sys_enter")
int BPF_PROG(on_enter, struct pt_regs *regs, long number)
{
    struct thread *thread = this_thread();

    if (thread && number == SIGRETURN)
        thread->should_pop = 1;
    return 0;
}

/* Returns whether a pair was missing. */
static __always_inline bool check(struct table *table, const struct sequence *sequence, bool learn)
{
    __u64 current = bounded(sequence->calls[0], 511), previous;
    bool missing = false;

    for (int back = 1; current < CALLS && back < WEIR_HOST_WINDOW && back < sequence->count;
         back++) {
        previous = bounded(sequence->calls[back], 511);
        if (previous >= CALLS || table->flags[current][previous] & 1 << (back - 1))
            continue;
        missing = true;
        if (learn)
            table->flags[current][previous] |= 1 << (back - 1);
    }
    return missing;
}

static __always_inline void score(struct thread *thread, struct profile *profile,
                                  const struct sequence *sequence)
{
    __u8 *place = &thread->frame[bounded(thread->frame_at++, WEIR_HOST_FRAME - 1)];
    bool anomalous = profile->normal && check(&profile->test, sequence, false);

    __sync_fetch_and_add(&profile->train.train_count, 1);
    if (check(&profile->train, sequence, true))
        profile->train.last_mod_count = 0;
    else
        __sync_fetch_and_add(&profile->train.last_mod_count, 1);
    profile->anomalies += anomalous;
    thread->lfc += anomalous - *place;
    *place = anomalous;
}

SEC("tp_btf/sys_exit")
int BPF_PROG(on_exit, struct pt_regs *regs)
{
    struct thread *thread = this_thread();
    struct profile *profile = thread ? bpf_map_lookup_elem(&profiles, &thread->profile) : NULL;
    struct sequence *sequence;

    if (!profile)
        return 0;
    if (thread->should_pop) {
        thread->top -= thread->top > 0;
        thread->should_pop = 0;
        return 0;
    }
    sequence = &thread->stack[bounded(thread->top, SEQUENCES - 1)];
    for (int back = WEIR_HOST_WINDOW - 1; back > 0; back--)
        sequence->calls[back] = sequence->calls[back - 1];
    sequence->calls[0] = regs->orig_ax;
    sequence->count += sequence->count < WEIR_HOST_WINDOW;
    score(thread, profile, sequence);
    observed++;
    return 0;
}

SEC("tp_btf/signal_deliver")
int on_signal(void *context)
{
    struct thread *thread = this_thread();

    if (thread && thread->top < SEQUENCES - 1)
        thread->stack[bounded(++thread->top, SEQUENCES - 1)].count = 0;
    return 0;
}

SEC("tp_btf/sched_process_fork")
int BPF_PROG(on_fork, struct task_struct *parent, struct task_struct *child)
{
    const struct thread *thread = this_thread();
    __u32 tid = child->pid;

    if (thread)
        bpf_map_update_elem(&threads, &tid, thread, BPF_ANY);
    else if (parent->pid == root)
        bpf_map_update_elem(&threads, &tid, &blank_thread, BPF_ANY);
    return 0;
}

SEC("tp_btf/sched_process_exec")
int BPF_PROG(on_exec, struct task_struct *task)
{
    struct thread *thread = this_thread();

    if (!thread)
        return 0;
    thread->profile = (__u64)BPF_CORE_READ(task, mm, exe_file, f_inode);
    thread->top = thread->stack[0].count = 0;
    if (!bpf_map_lookup_elem(&profiles, &thread->profile))
        bpf_map_update_elem(&profiles, &thread->profile, &blank_profile, BPF_NOEXIST);
    return 0;
}

SEC("tp_btf/sched_process_exit")
int on_end(void *context)
{
    __u32 tid = bpf_get_current_pid_tgid();

    bpf_map_delete_elem(&threads, &tid);
    return 0;
}
