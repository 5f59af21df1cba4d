/* SPDX-License-Identifier: GPL-2.0-only */
/* Facts about files: those that a task opens, and the programs that it starts. */
#pragma once

#include "bpf/host/folder.bpf.h"
#include "bpf/host/script.bpf.h"
#include "bpf/host/writers.bpf.h"

#define FMODE_READ 0x1
#define FMODE_WRITE 0x2
#define FMODE_CREATED 0x100000
#define S_IFMT 0170000
#define S_IFREG 0100000
#define S_IFBLK 0060000

static __always_inline const struct file *file_at(const struct task_struct *task, __u32 fd)
{
    const struct fdtable *table = task->files->fdt;
    const struct file *file = NULL;

    if (fd < table->max_fds)
        bpf_probe_read_kernel((void *)&file, sizeof(__u64), (const void *)(table->fd + fd));
    return file;
}

/* It follows a file through a rename, and is not passed on with its inode's number. */
static __always_inline __u64 file_identity(const struct inode *inode)
{
    __u64 hash = weir_host_mix(weir_seed, (__u64)BPF_CORE_READ(inode, i_sb));

    return weir_host_mix(weir_host_mix(hash, BPF_CORE_READ(inode, i_ino)),
                         BPF_CORE_READ(inode, i_generation));
}

/* The owner, as slot + 1, that last opened the file for writing. */
static __always_inline __u32 writer_of(const struct inode *inode)
{
    return weir_writer_of(file_identity(inode));
}

static __always_inline void note_writer(struct weir_host_task *state,
                                        const struct weir_host_written *file)
{
    __u32 number = state->owner.profile;
    struct weir_host_profile *owner = profile_at(number - 1);

    weir_note_writer(file->identity, number);
    state->last_written = *file;
    if (owner)
        owner->facts.last_written = *file;
}

static __always_inline void spell_file(__u32 user, const struct file *file)
{
    weir_spell(user, (__u64)BPF_CORE_READ(file, f_path.mnt),
               (__u64)BPF_CORE_READ(file, f_path.dentry));
}

/* A rename leaves no descriptor to look at, but the file keeps its dentry. So weir can follow the
 * usual way to put a file in place, which is to write it elsewhere first. */
static __always_inline void follow_move(__u32 user, struct weir_host_written *last, __u32 owner)
{
    struct weir_host_written file = *last;
    const struct dentry *dentry = pointer_to(file.dentry);

    file.folder = (__u64)BPF_CORE_READ(dentry, d_parent);
    if (file.folder == last->folder ||
        file_identity(BPF_CORE_READ(dentry, d_inode)) != file.identity)
        return;
    last->folder = file.folder;
    judge_folder(user, &file, owner, WEIR_HOST_WRITES);
}

__noinline int weir_take_rename(__u32 user)
{
    struct weir_host_task *state = state_of(bpf_get_current_task_btf());
    struct weir_host_profile *owner = state ? profile_at(state->owner.profile - 1) : NULL;

    if (!owner)
        return 0;
    follow_move(user, &state->last_written, state->owner.profile);
    if (owner->facts.last_written.dentry == state->last_written.dentry)
        owner->facts.last_written.folder = state->last_written.folder;
    follow_move(user, &owner->facts.last_written, state->owner.profile);
    return 0;
}

/* For the program in scratch->path. weir forgets who wrote a file when it restarts, so a program
 * that the profile is known to write and run may also just be started. */
static __always_inline int judge_start(__u32 user, __u32 slot)
{
    weir_path_fact(user, WEIR_HOST_STARTS);
    if (weir_has_fact(user, slot))
        return FACT_KNOWN;
    weir_path_fact(user, WEIR_HOST_RUNS_WRITTEN);
    if (weir_has_fact(user, slot))
        return FACT_KNOWN;
    weir_path_fact(user, WEIR_HOST_STARTS);
    return weir_judge(user, slot);
}

static __always_inline bool is_memfd(const struct file *file)
{
    const struct dentry *dentry = BPF_CORE_READ(file, f_path.dentry);

    return BPF_CORE_READ(dentry, d_parent) == dentry && !BPF_CORE_READ(file, f_inode, i_nlink);
}

/* For a file that an interpreter has opened before its script, or as that. A file that only has
 * the script's name may be another, so it counts only if it was dropped. */
static __always_inline void check_script(__u32 user, struct scratch *scratch,
                                         struct weir_host_task *state, const struct file *file)
{
    struct weir_host_script *script = &state->script;
    struct weir_host_profile *profile;
    bool memfd;

    if (!script->opening && !has_script_name(script, file))
        return;
    spell_file(user, file);
    memfd = is_memfd(file);
    if (memfd || writer_of(BPF_CORE_READ(file, f_inode)) == script->starter) {
        if ((profile = profile_of(state)))
            profile->dropped = 1;
        weir_path_fact(user, memfd ? WEIR_HOST_RUNS_MEMFD : WEIR_HOST_RUNS_WRITTEN);
        weir_judge(user, script->starter - 1);
    } else if (hash_path(scratch) != script->judged) {
        if (!script->opening)
            return;
        judge_start(user, script->starter - 1);
    }
    script->calls = 0;
}

/* For a descriptor that has just been opened. */
__noinline int weir_take_file(__u32 user, struct weir_host_task *state, __u32 fd)
{
    const struct file *file = file_at(bpf_get_current_task_btf(), fd);
    const struct inode *inode = BPF_CORE_READ(file, f_inode);
    __u32 type = BPF_CORE_READ(inode, i_mode) & S_IFMT, mode = BPF_CORE_READ(file, f_mode);
    bool writes = mode & (FMODE_WRITE | FMODE_CREATED);
    struct scratch *scratch = scratch_for(user);
    const struct dentry *dentry;

    if (!state || !scratch || (type != S_IFREG && type != S_IFBLK))
        return 0;
    if (!writes && state->script.calls)
        check_script(user, scratch, state, file);
    if (!writes && !(mode & FMODE_READ && weir_control.model.reads))
        return 0;
    dentry = BPF_CORE_READ(file, f_path.dentry);
    scratch->file.mount = (__u64)BPF_CORE_READ(file, f_path.mnt);
    scratch->file.dentry = (__u64)dentry;
    scratch->file.folder = (__u64)BPF_CORE_READ(dentry, d_parent);
    if (writes) {
        scratch->file.identity = file_identity(inode);
        note_writer(state, &scratch->file);
    }
    judge_folder(user, &scratch->file, state->owner.profile,
                 writes ? WEIR_HOST_WRITES : WEIR_HOST_READS);
    return 0;
}

/* For the program whose key is in scratch, which the owner starter (slot + 1) has started. A script
 * is two facts, since any program could take a known script as its argument. */
__noinline int weir_take_start(__u32 starter)
{
    struct task_struct *task = bpf_get_current_task_btf();
    const struct file *file = BPF_CORE_READ(task, mm, exe_file);
    struct weir_host_task *state = state_of(task);
    struct scratch *scratch = scratch_for(FOR_EXEC);
    __u32 writer = writer_of(BPF_CORE_READ(file, f_inode));
    bool memfd = is_memfd(file);
    struct weir_host_profile *program;
    bool dropped = memfd || writer == starter;

    if (!state || !scratch)
        return 0;
    if (scratch->key.interpreter[0])
        spell_file(FOR_EXEC, file);
    else
        bpf_probe_read_kernel_str(scratch->path, WEIR_HOST_PATH, scratch->key.path);
    if (dropped) {
        weir_path_fact(FOR_EXEC, memfd ? WEIR_HOST_RUNS_MEMFD : WEIR_HOST_RUNS_WRITTEN);
        weir_judge(FOR_EXEC, starter - 1);
    } else {
        dropped = judge_start(FOR_EXEC, starter - 1) == FACT_NEW && writer;
    }
    if (scratch->key.interpreter[0]) {
        bpf_probe_read_kernel_str(scratch->path, WEIR_HOST_PATH, scratch->key.path);
        judge_start(FOR_EXEC, starter - 1);
        await_script(scratch, &state->script, starter);
    } else if (dropped && (program = profile_of(state))) {
        program->dropped = 1;
    }
    return 0;
}
