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
    __u64 hash_len;
    const char *name;
};

struct dentry {
    struct dentry *d_parent;
    struct qstr d_name;
    struct inode *d_inode;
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
    unsigned short i_mode;
    struct super_block *i_sb;
    unsigned long i_ino;
    unsigned int i_nlink, i_generation;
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
    unsigned int f_mode;
    __s64 f_pos;
    void *private_data;
};

struct fdtable {
    unsigned int max_fds;
    struct file **fd;
    unsigned long *open_fds, *full_fds_bits;
};

struct files_struct {
    struct fdtable *fdt;
    unsigned int next_fd;
};

struct in6_addr {
    __u32 words[4];
};

struct sock_common {
    __u32 skc_daddr, skc_rcv_saddr;
    __u16 skc_dport, skc_num, skc_family;
    __u8 skc_state;
    struct in6_addr skc_v6_daddr, skc_v6_rcv_saddr;
};

struct sock {
    __u8 sk_userlocks : 4;
};

struct socket {
    short type;
    struct sock *sk;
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
    struct task_struct *group_leader, *real_parent;
    struct pid *thread_pid;
    struct signal_struct *signal;
    const struct cred *real_cred;
    char comm[WEIR_HOST_NAME];
    struct fs_struct *fs;
    struct files_struct *files;
    struct nsproxy *nsproxy;
    struct css_set *cgroups;
    unsigned long sas_ss_sp, sas_ss_size;
};

struct pt_regs {
    unsigned long sp, ax, orig_ax, di, si, dx, bx, cx;
};

struct pt_regs___arm64 {
    __u64 regs[31];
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

/* A global function takes a kernel pointer only as a number, and a map keeps it as one. */
static __always_inline __u64 address_of(const void *pointer)
{
    __u64 address = 0;

    bpf_probe_read_kernel(&address, sizeof(address), (const void *)&pointer);
    return address;
}

static __always_inline const void *pointer_to(__u64 address)
{
    return (const void *)address; /* NOLINT(performance-no-int-to-ptr) */
}

/* Whether the call in progress came through the 32-bit entry, which on x86 a 64-bit program can
 * use too. The flags are TS_COMPAT and arm64's TIF_32BIT. */
static __always_inline bool in_compat_call(const struct task_struct *task)
{
    if (bpf_core_field_exists(task->thread_info.status))
        return task->thread_info.status & 0x2;
    return task->thread_info.flags & 1 << 22;
}

/* The call in progress, as an index of WEIR_HOST_CALLS. */
static __always_inline __u32 call_of(const struct task_struct *task, __u32 number)
{
    __u32 call = number < WEIR_HOST_NUMBERS ? number : WEIR_HOST_NUMBERS - 1;

    return bounded(call + (in_compat_call(task) ? WEIR_HOST_COMPAT : 0), WEIR_HOST_CALLS - 1);
}

/* One of a call's first three arguments. The barriers keep each load's offset a constant. */
static __always_inline __u64 argument(const struct pt_regs *regs, const int index, bool compat)
{
    const struct pt_regs___arm64 *arm = (const void *)regs;
    __u64 native, narrow;

    if (!bpf_core_field_exists(regs->di)) {
        native = index == 0 ? arm->regs[0] : index == 1 ? arm->regs[1] : arm->regs[2];
        barrier_var(native);
        return native;
    }
    native = index == 0 ? regs->di : index == 1 ? regs->si : regs->dx;
    narrow = index == 0 ? regs->bx : index == 1 ? regs->cx : regs->dx;
    barrier_var(native);
    barrier_var(narrow);
    return compat ? narrow : native;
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
