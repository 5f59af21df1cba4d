/* SPDX-License-Identifier: GPL-2.0-only */
/* Follows the calls that can carry a fact. A hook on the return from calls would slow them all, and
 * their arguments are in memory that the program can change. So such a call is only noted, and the
 * file or socket that it left behind is looked at when the thread makes its next call. */
#pragma once

#include "bpf/host/socket.bpf.h"

#define O_CHANGES 01103 /* O_WRONLY, O_RDWR, O_CREAT and O_TRUNC */
#define NEW_FILES 8     /* that are looked at after an open, as other threads open some too */
#define WAITS 16        /* calls after an open, until one names a descriptor */
#define FULL_WORDS 256  /* of 4,096 descriptors each */

/* Whether a call of this enum weir_host_act has to be followed. */
static __always_inline bool is_followed(__u32 act, const struct pt_regs *regs, bool compat)
{
    if (act > WEIR_HOST_OPENAT || weir_control.model.reads)
        return true;
    return (act == WEIR_HOST_OPEN ? argument(regs, 1, compat) : argument(regs, 2, compat)) &
           O_CHANGES;
}

static __always_inline __u32 lowest_bit(__u64 bits)
{
    return weir_host_ones(~bits & (bits - 1));
}

/* A word of one of the table's bitmaps, which is empty past its end. */
static __always_inline __u64 word_at(const unsigned long *bitmap, __u64 word, __u64 bits)
{
    __u64 value = 0;

    if (word * 64 < bits)
        bpf_probe_read_kernel(&value, sizeof(value), bitmap + word);
    return value;
}

/* The first word of descriptors from this one on that is not full. */
__noinline int weir_next_free_word(__u32 word)
{
    const struct fdtable *table = bpf_get_current_task_btf()->files->fdt;
    __u32 group = word / 64;
    __u64 full = word_at(table->full_fds_bits, group, table->max_fds / 64);

    full |= (1ULL << word % 64) - 1;
    for (int i = 0; i < FULL_WORDS && !~full; i++)
        full = word_at(table->full_fds_bits, ++group, table->max_fds / 64);
    return (int)(group * 64 + lowest_bit(~full));
}

/* An open takes the lowest free descriptor. Other threads may push that into the next word. */
static __always_inline void note_free_descriptors(const struct task_struct *task,
                                                  struct weir_host_awaited *awaited)
{
    const struct fdtable *table = task->files->fdt;

    awaited->fd = task->files->next_fd / 64;
    awaited->open[0] = word_at(table->open_fds, awaited->fd, table->max_fds);
    if (!~awaited->open[0]) {
        awaited->fd = weir_next_free_word(awaited->fd);
        awaited->open[0] = word_at(table->open_fds, awaited->fd, table->max_fds);
    }
    awaited->open[1] = task->signal->nr_threads > 1
                           ? word_at(table->open_fds, awaited->fd + 1, table->max_fds)
                           : ~0ULL;
}

static __always_inline void begin_act(const struct task_struct *task, struct weir_host_task *state,
                                      __u32 act, const struct pt_regs *regs, bool compat)
{
    struct weir_host_awaited *awaited = &state->awaited;
    __u32 first = argument(regs, 0, compat);

    awaited->fd = first;
    if (act == WEIR_HOST_SOCKETCALL) {
        if (first < 2 || first > 4)
            return;
        act = WEIR_HOST_BIND + first - 2;
        bpf_probe_read_user(&awaited->fd, 4, pointer_to((__u32)argument(regs, 1, compat)));
    } else if (act <= WEIR_HOST_CREATE) {
        note_free_descriptors(task, awaited);
        if (state->script.calls)
            weir_note_opening(state, act == WEIR_HOST_OPEN ? argument(regs, 0, compat)
                                                           : argument(regs, 1, compat));
    }
    awaited->act = act;
    awaited->waits = 0;
}

/* used is the first argument of the call after the open. If another thread closed a descriptor just
 * as the open began, the open took that one, and most likely it is the one that is used. */
static __always_inline void take_new_files(__u32 user, const struct task_struct *task,
                                           struct weir_host_task *state, __u32 used)
{
    const struct weir_host_awaited *awaited = &state->awaited;
    const struct fdtable *table = task->files->fdt;
    bool threads = task->signal->nr_threads > 1;
    const struct file *file;

    for (int word = 0; word < 2; word++) {
        __u32 index = awaited->fd + word;
        __u64 fresh = word_at(table->open_fds, index, table->max_fds) & ~awaited->open[word];

        for (int i = 0; i < NEW_FILES && fresh; i++, fresh &= fresh - 1) {
            __u32 fd = index * 64 + lowest_bit(fresh);

            if (!awaited->waits)
                weir_take_file(user, state, fd);
            if (!threads)
                return;
            used = fd == used ? 0 : used;
        }
    }
    if (threads && used > 2 && (file = file_at(task, used)) && !BPF_CORE_READ(file, f_pos))
        weir_take_file(user, state, used);
}

/* A thread may wait for a lock before it uses what it opened, as in Python. */
static __always_inline void await_use(const struct task_struct *task,
                                      struct weir_host_awaited *awaited, __u32 act, __u32 used)
{
    bool named = used > 2 && used < task->files->fdt->max_fds;

    if (task->signal->nr_threads > 1 && !named && ++awaited->waits <= WAITS)
        awaited->act = act;
}

__noinline int weir_finish_act(__u32 user, struct weir_host_task *state, __u32 used)
{
    struct task_struct *task = bpf_get_current_task_btf();
    __u32 act;

    if (!state)
        return 0;
    act = state->awaited.act;
    state->awaited.act = WEIR_HOST_NO_ACT;
    if (act == WEIR_HOST_RENAME)
        weir_take_rename(user);
    else if (act > WEIR_HOST_CREATE)
        take_socket(user, task, state, act);
    else
        take_new_files(user, task, state, used);
    if (act <= WEIR_HOST_CREATE)
        await_use(task, &state->awaited, act, used);
    return 0;
}

/* At the entry of each call that is not on the fast path. */
static __always_inline void follow_acts(const struct task_struct *task,
                                        struct weir_host_task *state, __u32 number,
                                        const struct pt_regs *regs)
{
    __u32 call = call_of(task, number), act = weir_acts[call];
    bool compat = call >= WEIR_HOST_COMPAT;

    if (state->awaited.act)
        weir_finish_act(FOR_CALL, state, argument(regs, 0, compat));
    if (state->script.calls)
        state->script.calls--;
    if (act && state->owner.profile && (state->script.calls || is_followed(act, regs, compat)))
        begin_act(task, state, act, regs, compat);
}
