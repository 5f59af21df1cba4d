/* SPDX-License-Identifier: GPL-2.0-only */
/* Spelling a path takes microseconds, so the folders that were found known are remembered. */
#pragma once

#include "bpf/host/fact.bpf.h"

#define TREE_LEVELS 4 /* above a file's folder, that are remembered and looked at */
#define WHOLE_TREE 0x80

__noinline int weir_spell(__u32 user, __u64 mount, __u64 dentry)
{
    struct scratch *scratch = scratch_for(user);

    if (!scratch)
        return 0;
    scratch->mount = mount_of(pointer_to(mount));
    spell(scratch, pointer_to(dentry), climb_dentry);
    bpf_probe_read_kernel_str(scratch->path, WEIR_HOST_PATH, scratch->text);
    return 0;
}

/* The hash of a folder's name covers its parent too, and so changes if it is moved. */
static __always_inline __u64 folder_key(__u64 context, const struct dentry *folder)
{
    return weir_host_mix(weir_host_mix(context, (__u64)folder),
                         BPF_CORE_READ(folder, d_name.hash_len));
}

static __always_inline bool is_remembered(__u64 key)
{
    __u32 index = key % KNOWN_FOLDERS;
    const __u64 *known = bpf_map_lookup_elem(&weir_known_folders, &index);

    return known && *known == key;
}

static __always_inline void remember(__u64 key)
{
    __u32 index = key % KNOWN_FOLDERS;
    __u64 *known = bpf_map_lookup_elem(&weir_known_folders, &index);

    if (known)
        *known = key;
}

/* Whether a folder not far above this one is known with all that is below it. */
__noinline int weir_is_in_known_tree(__u64 context, __u64 address)
{
    const struct dentry *folder = pointer_to(address);

    for (int level = 0; level < TREE_LEVELS; level++) {
        folder = BPF_CORE_READ(folder, d_parent);
        if (is_remembered(folder_key(context, folder) ^ WHOLE_TREE))
            return true;
    }
    return false;
}

/* For the folder and so many above it, within its mount. */
__noinline int weir_remember_tree(__u64 context, __u64 address, __u64 mount, __u32 levels)
{
    const struct dentry *folder = pointer_to(address);
    const struct vfsmount *within = pointer_to(mount);
    const struct dentry *top = BPF_CORE_READ(within, mnt_root);

    for (__u32 level = 0; level <= TREE_LEVELS && level <= levels; level++) {
        remember(folder_key(context, folder) ^ WHOLE_TREE);
        if (folder == top)
            break;
        folder = BPF_CORE_READ(folder, d_parent);
    }
    return 0;
}

static __always_inline void judge_folder(__u32 user, const struct weir_host_written *file,
                                         __u32 owner, __u32 kind)
{
    __u64 context = (__u64)weir_control.fact_epoch << 32 | owner << 8 | kind, key;
    const struct scratch *scratch;

    if (file->folder == file->dentry) /* a memfd, opened again through /proc */
        return;
    context = weir_host_mix(weir_host_mix(weir_seed, context), file->mount);
    key = folder_key(context, pointer_to(file->folder));
    if (is_remembered(key))
        return;
    if (weir_is_in_known_tree(context, file->folder)) {
        remember(key);
        return;
    }
    weir_spell(user, file->mount, file->dentry);
    weir_path_fact(user, kind);
    if (weir_judge(user, owner - 1) != FACT_KNOWN)
        return;
    remember(key);
    if ((scratch = scratch_for(user)) && scratch->covered && !scratch->cut)
        weir_remember_tree(context, file->folder, file->mount,
                           scratch->folder_depth - scratch->tree_depth);
}
