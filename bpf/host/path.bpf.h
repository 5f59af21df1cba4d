/* SPDX-License-Identifier: GPL-2.0-only */
/* Builds the paths of files and cgroups in scratch->text; bpf_d_path is not allowed here. */
#pragma once

#include "bpf/host/maps.bpf.h"

#define TEXT_AT(scratch, at) ((scratch)->text[bounded(at, TEXT - 1)])

struct walk {
    struct scratch *scratch;
};

static __always_inline long add_name(struct scratch *scratch, const char *name)
{
    if (scratch->count >= DEPTH)
        return scratch->cut = true;
    scratch->names[bounded(scratch->count++, DEPTH - 1)] = name;
    return 0;
}

static __always_inline const struct mount *mount_of(const struct vfsmount *inner)
{
    return (const void *)inner - bpf_core_field_offset(struct mount, mnt);
}

/* Climbs until weir's own root. Whatever ends elsewhere is in a container, or in no folder. */
static long climb_dentry(__u64 step, struct walk *walk)
{
    struct scratch *scratch = walk->scratch;
    const struct dentry *dentry = scratch->node;
    const struct mount *mount = scratch->mount;

    if (dentry != BPF_CORE_READ(mount, mnt.mnt_root)) {
        scratch->node = BPF_CORE_READ(dentry, d_parent);
        return add_name(scratch, BPF_CORE_READ(dentry, d_name.name)) || scratch->node == dentry;
    }
    scratch->home = (__u64)dentry == weir_control.root;
    scratch->node = BPF_CORE_READ(mount, mnt_mountpoint);
    scratch->mount = BPF_CORE_READ(mount, mnt_parent);
    return scratch->home || scratch->mount == mount;
}

static long climb_cgroup(__u64 step, struct walk *walk)
{
    struct scratch *scratch = walk->scratch;
    const struct cgroup *cgroup = scratch->node;
    const struct cgroup_subsys_state *parent = BPF_CORE_READ(cgroup, self.parent);

    if (!parent || (__u64)cgroup == weir_control.cgroup_root)
        return 1;
    scratch->node = BPF_CORE_READ(parent, cgroup);
    return add_name(scratch, BPF_CORE_READ(cgroup, kn, name));
}

static long spell_name(__u64 step, struct walk *walk)
{
    struct scratch *scratch = walk->scratch;
    char *end = &TEXT_AT(scratch, scratch->length);
    long size;

    if (!scratch->count)
        return 1;
    *end = '/';
    size = bpf_probe_read_kernel_str(end + 1, 256,
                                     scratch->names[bounded(--scratch->count, DEPTH - 1)]);
    scratch->length += size > 0 ? size : 1;
    if (scratch->length < TEXT - 2)
        return 0;
    scratch->length = TEXT - 2;
    return scratch->cut = true;
}

/* The root comes out empty. */
static __always_inline void spell(struct scratch *scratch, const void *from, void *climb)
{
    struct walk walk = {scratch};

    scratch->node = from;
    scratch->count = scratch->length = 0;
    scratch->home = scratch->cut = false;
    scratch->bits = 8 * WEIR_HOST_PREFIX;
    bpf_loop(4 * DEPTH, climb, &walk, 0);
    bpf_loop(DEPTH, spell_name, &walk, 0);
    TEXT_AT(scratch, scratch->length) = 0;
}

static __always_inline void spell_path(struct scratch *scratch, const struct path *path)
{
    scratch->mount = mount_of(BPF_CORE_READ(path, mnt));
    spell(scratch, BPF_CORE_READ(path, dentry), climb_dentry);
}

/* Ends in a slash, so that a prefix matches whole names. */
static __always_inline void spell_cgroup(struct scratch *scratch, const struct task_struct *task)
{
    spell(scratch, BPF_CORE_READ(task, cgroups, dfl_cgrp), climb_cgroup);
    TEXT_AT(scratch, scratch->length) = '/';
    TEXT_AT(scratch, scratch->length + 1) = 0;
}

static __always_inline char from_end(const struct scratch *scratch, __u32 back)
{
    return TEXT_AT(scratch, scratch->length - back);
}

/* Drops the last name if it is empty or a dot, and for two dots the one before it too. */
static __always_inline void end_name(struct scratch *scratch)
{
    if (from_end(scratch, 1) == '/')
        return;
    if (from_end(scratch, 1) == '.' && from_end(scratch, 2) == '/') {
        scratch->length -= 1;
    } else if (from_end(scratch, 1) == '.' && from_end(scratch, 2) == '.' &&
               from_end(scratch, 3) == '/') {
        scratch->popping = scratch->length > 3;
        scratch->length -= scratch->popping ? 3 : 2;
    } else {
        TEXT_AT(scratch, scratch->length++) = '/';
    }
}

static long join_letter(__u64 step, struct walk *walk)
{
    struct scratch *scratch = walk->scratch;
    char letter = scratch->script[bounded(scratch->at, TEXT - 1)];

    if (scratch->popping) {
        scratch->popping = from_end(scratch, 1) != '/';
        scratch->length -= scratch->popping;
        return 0;
    }
    if (scratch->length >= TEXT - 2)
        return scratch->cut = true;
    scratch->at++;
    if (letter && letter != '/')
        TEXT_AT(scratch, scratch->length++) = letter;
    else
        end_name(scratch);
    return !letter;
}

/* Makes scratch->script absolute and tidy. Symbolic links in it cannot be followed from here. */
static __always_inline void spell_script(struct scratch *scratch, const struct task_struct *task)
{
    const struct fs_struct *fs = BPF_CORE_READ(task, fs);
    const struct path *root = &fs->root, *pwd = &fs->pwd;
    struct walk walk = {scratch};

    barrier_var(root); /* or the compiler would choose between two relocated offsets */
    spell_path(scratch, scratch->script[0] == '/' ? root : pwd);
    TEXT_AT(scratch, scratch->length++) = '/';
    scratch->at = 0;
    scratch->popping = false;
    bpf_loop(3 * TEXT, join_letter, &walk, 0);
    TEXT_AT(scratch, --scratch->length) = 0;
}
