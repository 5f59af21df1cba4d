/* SPDX-License-Identifier: GPL-2.0-only */
/* A task's owner: the service for which its facts count. */
#pragma once

#include "bpf/host/bind.bpf.h"

/* These names, read as a number. */
#define BUSYBOX 0x786f6279737562ULL
#define SH 0x6873
#define ASH 0x687361

static __always_inline __u64 cgroup_of(const struct task_struct *task)
{
    return (__u64)BPF_CORE_READ(task, cgroups, dfl_cgrp);
}

/* Of the task's program, with its script in scratch. BusyBox is a shell only when it is called one.
 */
static __always_inline __u32 role_as_owner(const struct scratch *scratch,
                                           const struct task_struct *task)
{
    const struct file *file = BPF_CORE_READ(task, mm, exe_file);
    union {
        char text[16];
        __u64 word;
    } name = {}, comm = {};

    if (scratch->script[0])
        return WEIR_HOST_INTERPRETER;
    bpf_probe_read_kernel_str(&name, sizeof(name), BPF_CORE_READ(file, f_path.dentry, d_name.name));
    BPF_CORE_READ_STR_INTO(&comm.text, task, comm);
    if (name.word == BUSYBOX && (comm.word == SH || comm.word == ASH))
        return WEIR_HOST_SHELL;
    return role_of(file);
}

/* For a task that begins to run the program in slot. from is the ownership that it would inherit.
 *
 * A wrapper that becomes another program hands over to it, and so does a service manager, which
 * puts what it starts into another cgroup. A shell with no service above it is none itself. */
static __always_inline void choose_owner(const struct task_struct *task,
                                         struct weir_host_task *state, struct weir_host_owner from,
                                         __u32 slot, __u32 role)
{
    const struct weir_host_profile *above = profile_at(from.profile - 1);
    __u64 cgroup = cgroup_of(task);

    if (above && !above->excluded && from.tgid != task->tgid && from.cgroup == cgroup &&
        (from.keeps == WEIR_HOST_KEEPS_ALL || (from.keeps == WEIR_HOST_KEEPS_SCRIPTS && role))) {
        state->owner = from;
        state->owner.keeps = WEIR_HOST_KEEPS_ALL;
        return;
    }
    state->owner = (struct weir_host_owner){slot + 1, task->tgid, WEIR_HOST_KEEPS_NONE, cgroup};
    if (role != WEIR_HOST_SHELL && pid_of(task) != 1)
        state->owner.keeps = role ? WEIR_HOST_KEEPS_ALL : WEIR_HOST_KEEPS_SCRIPTS;
}
