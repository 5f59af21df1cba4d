/* SPDX-License-Identifier: GPL-2.0-only */
/* The kernel's structures, cut down to what the host detector reads. libbpf finds the real offsets
 * at load time; a name with ___ is another kernel's, or another architecture's, form. */
#pragma once

#include <linux/bpf.h>

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>
#include <bpf/bpf_tracing.h>

#include "bpf/host/host.h"

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct qstr {
    const char *name;
};

struct dentry {
    struct dentry *d_parent;
    struct qstr d_name;
};

struct vfsmount {
    struct dentry *mnt_root;
};

struct mount {
    struct mount *mnt_parent;
    struct dentry *mnt_mountpoint;
    struct vfsmount mnt;
};

struct path {
    struct vfsmount *mnt;
    struct dentry *dentry;
};

struct timespec64 {
    __s64 tv_sec;
    long tv_nsec;
};

struct inode {
    unsigned int i_nlink;
    __s64 i_size, i_mtime_sec;
    __u32 i_mtime_nsec;
};

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
struct inode___6_7 {
    struct timespec64 __i_mtime;
};
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

struct inode___6_1 {
    struct timespec64 i_mtime;
};

struct file {
    struct path f_path;
    struct inode *f_inode;
};

struct fs_struct {
    struct path root, pwd;
};

struct mm_struct {
    unsigned long arg_start, arg_end;
    struct file *exe_file;
};

struct linux_binprm {
    const char *filename, *interp;
};

struct kernfs_node {
    const char *name;
};

struct cgroup_subsys_state {
    struct cgroup_subsys_state *parent;
    struct cgroup *cgroup;
};

struct cgroup {
    struct cgroup_subsys_state self;
    struct kernfs_node *kn;
};

struct css_set {
    struct cgroup *dfl_cgrp;
};

struct cgroup_namespace {
    struct css_set *root_cset;
};

struct user_namespace {
    int level;
};

struct mnt_namespace {
    struct user_namespace *user_ns;
};

struct nsproxy {
    struct mnt_namespace *mnt_ns;
    struct cgroup_namespace *cgroup_ns;
};

struct upid {
    int nr;
    struct pid_namespace *ns;
};

struct pid {
    unsigned int level;
    struct upid numbers[1];
};

typedef struct {
    __u32 val;
} kuid_t;

struct cred {
    kuid_t uid;
};

struct thread_info {
    unsigned long flags;
    __u32 status;
};

struct signal_struct {
    int nr_threads;
};

struct task_struct {
    struct thread_info thread_info;
    unsigned int flags;
    int pid, tgid;
    __u64 start_time;
    struct mm_struct *mm;
    struct task_struct *group_leader;
    struct pid *thread_pid;
    struct signal_struct *signal;
    const struct cred *real_cred;
    char comm[WEIR_HOST_NAME];
    struct fs_struct *fs;
    struct nsproxy *nsproxy;
    struct css_set *cgroups;
    unsigned long sas_ss_sp, sas_ss_size;
};

struct pt_regs {
    unsigned long sp, ax, orig_ax;
};

struct sigaction {
    void (*sa_handler)(int);
};

struct k_sigaction {
    struct sigaction sa;
};

struct bpf_iter_meta {
    struct seq_file *seq;
};

struct bpf_iter__task {
    struct bpf_iter_meta *meta;
    struct task_struct *task;
};

#pragma clang attribute pop

#define SIGKILL 9
#define SIGSTOP 19
#define SIG_IGN 1

#define PF_EXITING 0x4
#define PF_KTHREAD 0x200000

#define rarely(x) __builtin_expect(!!(x), 0)

/* Masks in a way that the compiler cannot drop, since the verifier must see the bound. */
static __always_inline __u64 bounded(__u64 value, __u64 mask)
{
    asm volatile("" : "+r"(value));
    value &= mask;
    asm volatile("" : "+r"(value));
    return value;
}

/* Whether the call in progress came through the 32-bit entry, which on x86 a 64-bit program can
 * use too. The flags are TS_COMPAT and arm64's TIF_32BIT. */
static __always_inline bool in_compat_call(const struct task_struct *task)
{
    if (bpf_core_field_exists(task->thread_info.status))
        return task->thread_info.status & 0x2;
    return task->thread_info.flags & 1 << 22;
}

/* Whether the task was in a call that returned EINTR or one of the ERESTART codes. */
static __always_inline bool call_was_interrupted(const struct pt_regs *regs)
{
    int result;

    if (!bpf_core_field_exists(regs->orig_ax) || (int)regs->orig_ax < 0)
        return false;
    result = -(int)regs->ax;
    return result == 4 || (result >= 512 && result <= 516);
}

static __always_inline __u64 file_version(const struct inode *inode)
{
    const struct inode___6_7 *middle = (const void *)inode;
    const struct inode___6_1 *old = (const void *)inode;
    __u64 size = BPF_CORE_READ(inode, i_size);

    if (bpf_core_field_exists(inode->i_mtime_sec))
        return weir_host_version(size, BPF_CORE_READ(inode, i_mtime_sec),
                                 BPF_CORE_READ(inode, i_mtime_nsec));
    if (bpf_core_field_exists(middle->__i_mtime))
        return weir_host_version(size, BPF_CORE_READ(middle, __i_mtime.tv_sec),
                                 BPF_CORE_READ(middle, __i_mtime.tv_nsec));
    return weir_host_version(size, BPF_CORE_READ(old, i_mtime.tv_sec),
                             BPF_CORE_READ(old, i_mtime.tv_nsec));
}
