/* SPDX-License-Identifier: GPL-2.0-only */
/* The task iterator, for processes whose start was not seen and for `weir host ps`. */
#pragma once

#include "bpf/host/bind.bpf.h"
#include "bpf/host/inherit.bpf.h"
#include "bpf/host/owner.bpf.h"
#include "bpf/host/task_cache.bpf.h"

static __always_inline void locate_weir(const struct task_struct *self)
{
    const struct pid *pid = BPF_CORE_READ(self, thread_pid);
    __u32 level = BPF_CORE_READ(pid, level);
    const struct upid *number =
        (const void *)&pid->numbers[0] + level * bpf_core_type_size(struct upid);

    weir_control.pid_level = level;
    weir_control.pid_space = (__u64)BPF_CORE_READ(number, ns);
    weir_control.root = (__u64)BPF_CORE_READ(self, fs, root.dentry);
    weir_control.cgroup_root = (__u64)BPF_CORE_READ(self, nsproxy, cgroup_ns, root_cset, dfl_cgrp);
    weir_control.own_tid = self->tgid;
}

static __always_inline void announce_replaced(struct scratch *scratch,
                                              const struct task_struct *task, __u32 slot)
{
    struct weir_host_event *event;

    spell_cgroup(scratch, task);
    if (!(event = start_event(task, WEIR_HOST_REPLACED, slot)))
        return;
    bpf_probe_read_kernel_str(event->cgroup, sizeof(event->cgroup), scratch->text);
    name_parents(event, task);
    bpf_ringbuf_submit(event, 0);
}

/* Tasks are visited by rising id, so a parent has mostly had its turn. */
static __always_inline void adopt_owner(const struct scratch *scratch,
                                        const struct task_struct *task,
                                        struct weir_host_task *state, __u32 slot)
{
    const struct weir_host_task *parent = state_of(task->real_parent);
    struct weir_host_owner from = {};

    if (parent)
        from = parent->owner;
    if (parent && from.profile && parent->profile == slot + 1)
        state->owner = from;
    else
        choose_owner(task, state, from, slot, role_as_owner(scratch, task));
}

/* A process may still run a file that has been replaced, which is no new version. */
static __always_inline void adopt(struct scratch *scratch, const struct task_struct *task,
                                  struct weir_host_task *state)
{
    __u32 pid = pid_of(task), slot;
    const char *script = bpf_map_lookup_elem(&weir_scripts, &pid);
    struct weir_host_profile *profile;

    scratch->script[0] = 0;
    if (script)
        bpf_probe_read_kernel_str(scratch->script, WEIR_HOST_PATH, script);
    slot = find_slot(scratch, task);
    if ((profile = profile_at(slot)) &&
        (!profile->version || BPF_CORE_READ(task, mm, exe_file, f_inode, i_nlink)) &&
        take_version(profile, task))
        announce_replaced(scratch, task, slot);
    adopt_owner(scratch, task, state, slot);
    weir_begin_facts(FOR_SCAN, state->owner.profile - 1);
    bind(state, slot);
}

static __always_inline void list(struct seq_file *out, const struct task_struct *task,
                                 const struct weir_host_task *state)
{
    const struct cached_task *cached = cache_find(task->pid);
    struct weir_host_thread thread = {
        .pid = pid_of(task),
        .tid = tid_of(task),
        .uid = BPF_CORE_READ(task, real_cred, uid.val),
        .profile = state->profile,
        .owner = state->owner.profile,
        .adoption = state->adoption,
        .epoch = state->epoch,
        .calls = state->track.counted + (cached ? cached->pending : state->track.pending),
        .frame = {state->track.frame[0], state->track.frame[1]},
    };

    BPF_CORE_READ_STR_INTO(&thread.comm, task, comm);
    bpf_seq_write(out, &thread, sizeof(thread));
}

static __always_inline void let_go(const struct task_struct *task, struct weir_host_task *state)
{
    struct cached_task *cached = cache_find(task->pid);

    state->profile = 0;
    if (cached)
        cached->slot = NO_SLOT;
}

/* Takes on the tasks that have come into scope, lets go of those that have left, and lists all. */
SEC("iter/task")
int weir_scan(struct bpf_iter__task *context)
{
    struct scratch *scratch = scratch_for(FOR_SCAN);
    struct task_struct *task = context->task;
    const struct weir_host_profile *profile;
    struct weir_host_task *state;

    if (!weir_control.own_tid)
        locate_weir(bpf_get_current_task_btf());
    if (!task || !scratch || task->flags & PF_EXITING)
        return 0;
    state = state_of(task);
    if (!in_scope(scratch, task, state)) {
        if (state) {
            let_go(task, state);
            bpf_task_storage_delete(&weir_tasks, task);
        }
        return 0;
    }
    if (!state) {
        if (!(state = new_state(task)))
            return 0;
        state->adoption = WEIR_HOST_FOUND;
    }
    if (state->adoption == WEIR_HOST_LISTED && weir_control.binding)
        adopt(scratch, task, state);
    else if (state->adoption)
        state->adoption = WEIR_HOST_LISTED;
    if ((profile = profile_of(state)) && profile->excluded)
        let_go(task, state);
    list(context->meta->seq, task, state);
    return 0;
}
