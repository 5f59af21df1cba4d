/* SPDX-License-Identifier: GPL-2.0-only */
/* Decides whether a task is in scope, and finds or makes its profile. */
#pragma once

#include "bpf/host/event.bpf.h"

/* The longest cgroup that the settings name decides. */
static __always_inline bool in_scope(struct scratch *scratch, const struct task_struct *task,
                                     const struct weir_host_task *state)
{
    bool anywhere = weir_control.scope == WEIR_HOST_SCOPE_HOST || (state && state->command);
    const struct weir_host_match *match;

    if (!anywhere && weir_control.scope != WEIR_HOST_SCOPE_CGROUPS)
        return false;
    if (task->flags & PF_KTHREAD || task->tgid == weir_control.own_tid || !pid_of(task))
        return false;
    spell_cgroup(scratch, task);
    match = bpf_map_lookup_elem(&weir_cgroups, &scratch->bits);
    return match ? match->included : anywhere;
}

/* Returns an enum weir_host_role. python3.11 is listed as python. */
static __always_inline __u32 role_of(const struct file *file)
{
    const struct weir_host_match *match;
    char name[WEIR_HOST_NAME] __attribute__((aligned(8))) = {};
    __u8 inside = 0;

    bpf_probe_read_kernel_str(name, sizeof(name), BPF_CORE_READ(file, f_path.dentry, d_name.name));
    for (int at = WEIR_HOST_NAME - 1; at >= 0; at--) {
        inside |= (__u8)(('9' - (__u8)name[at]) >> 8); /* no branch, for the verifier's sake */
        name[at] = (char)(name[at] & inside);
    }
    match = bpf_map_lookup_elem(&weir_interpreters, name);
    return match ? match->included : WEIR_HOST_BINARY;
}

/* A script is what came with #! or through binfmt_misc, or an interpreter's first argument. */
static __always_inline void find_script(struct scratch *scratch, const struct task_struct *task,
                                        const struct linux_binprm *binary)
{
    const char *argument = (const char *)task->mm->arg_start;
    long size;

    scratch->script[0] = 0;
    if (binary->interp != binary->filename) {
        bpf_probe_read_kernel_str(scratch->script, TEXT, binary->filename);
        return;
    }
    if (!role_of(BPF_CORE_READ(task, mm, exe_file)))
        return;
    size = bpf_probe_read_user_str(scratch->text, TEXT, argument);
    if (size <= 0 || size == TEXT || (__u64)argument + size >= task->mm->arg_end ||
        bpf_probe_read_user_str(scratch->script, TEXT, argument + size) < 0 ||
        scratch->script[0] == '-')
        scratch->script[0] = 0;
}

/* Where others than root can mount, or in a container, a path may name many files. Those are told
 * apart by version, so that none can pass for an upgrade of another. */
static __always_inline void make_key(struct scratch *scratch, const struct task_struct *task,
                                     const struct file *file)
{
    const struct inode *inode = BPF_CORE_READ(file, f_inode);
    struct weir_host_key *key = &scratch->key;
    bool plain = !BPF_CORE_READ(task, nsproxy, mnt_ns, user_ns, level);

    __builtin_memset(key, 0, sizeof(*key));
    spell_path(scratch, &file->f_path);
    if (scratch->script[0]) {
        plain &= scratch->home && scratch->length < sizeof(key->interpreter);
        bpf_probe_read_kernel_str(key->interpreter, sizeof(key->interpreter), scratch->text);
        spell_script(scratch, task);
    }
    bpf_probe_read_kernel_str(key->path, sizeof(key->path), scratch->text);
    if (plain && scratch->home && !scratch->cut && scratch->length < sizeof(key->path))
        return;
    /* A memfd has a new time at each run. */
    key->image = BPF_CORE_READ(inode, i_nlink) || BPF_CORE_READ(file, f_path.dentry, d_parent) !=
                                                      BPF_CORE_READ(file, f_path.dentry)
                     ? file_version(inode)
                     : weir_host_version(BPF_CORE_READ(inode, i_size), 0, 0);
}

static __always_inline void announce(const struct task_struct *task, __u32 slot)
{
    struct weir_host_event *event = start_event(task, WEIR_HOST_CREATED, slot);

    if (event)
        bpf_ringbuf_submit(event, 0);
}

/* Free slots are zero throughout. */
static __always_inline void create(const struct task_struct *task, const struct weir_host_key *key)
{
    struct weir_host_profile *profile;
    __u32 slot;

    if (bpf_map_pop_elem(&weir_free, &slot) || !(profile = profile_at(slot))) {
        __sync_fetch_and_add(&weir_control.profiles_full, 1);
        return;
    }
    profile->span = (1U << (weir_control.model.window - 1)) - 1;
    if (bpf_map_update_elem(&weir_slots, key, &slot, BPF_NOEXIST)) {
        bpf_map_push_elem(&weir_free, &slot, 0); /* another CPU was first */
        return;
    }
    bpf_probe_read_kernel(&profile->key, sizeof(*key), key);
    WEIR_WRITE(profile->used, 1);
    announce(task, slot);
}

/* For the task's executable, and the script in scratch if there is one. */
static __always_inline __u32 find_slot(struct scratch *scratch, const struct task_struct *task)
{
    const __u32 *slot;

    make_key(scratch, task, BPF_CORE_READ(task, mm, exe_file));
    if (bpf_map_lookup_elem(&weir_excluded, &scratch->bits))
        return NO_SLOT;
    slot = bpf_map_lookup_elem(&weir_slots, &scratch->key);
    if (!slot) {
        create(task, &scratch->key);
        slot = bpf_map_lookup_elem(&weir_slots, &scratch->key);
    }
    return slot ? *slot : NO_SLOT;
}

/* True if the file is a new one, and its profile was normal until now. */
static __always_inline bool take_version(struct weir_host_profile *profile,
                                         const struct task_struct *task)
{
    __u64 version = file_version(BPF_CORE_READ(task, mm, exe_file, f_inode));
    __u64 old = profile->version;

    if (profile->key.image || old == version ||
        __sync_val_compare_and_swap(&profile->version, old, version) != old)
        return false;
    return old && weir_host_start_new_version(profile);
}

static __always_inline void bind(struct weir_host_task *state, __u32 slot)
{
    const struct weir_host_profile *profile = profile_at(slot);

    if (!state->profile) /* the frame stood still, so its anomalies may be of any age */
        state->track.frame[0] = state->track.frame[1] = 0;
    state->track.window = (struct weir_host_window){};
    state->depth = 0;
    state->adoption = WEIR_HOST_SETTLED;
    state->signals = state->signalled = profile ? profile->signals : 0;
    state->epoch = profile ? profile->epoch : 0;
    WEIR_WRITE(state->profile, slot + 1);
}

static __always_inline void note_start(struct weir_host_profile *parent, __u32 slot)
{
    __u64 *word = &parent->started[bounded(slot / 64, WEIR_HOST_PROFILES / 64 - 1)];

    if (slot == NO_SLOT)
        parent->started_unknown = 1;
    else if (!(*word >> slot % 64 & 1))
        __sync_fetch_and_or(word, 1ULL << slot % 64);
}
