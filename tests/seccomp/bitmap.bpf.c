// SPDX-License-Identifier: GPL-2.0-only
/* Writes out the bitmaps that the kernel really holds for a task. */
#include <linux/bpf.h>

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>

#define RELOCATED __attribute__((preserve_access_index))

struct action_cache {
    unsigned long allow_native[8], allow_compat[8];
} RELOCATED;

struct seccomp_filter {
    struct action_cache cache;
} RELOCATED;

struct seccomp {
    struct seccomp_filter *filter;
} RELOCATED;

struct task_struct {
    struct seccomp seccomp;
} RELOCATED;

struct bpf_iter_meta {
    struct seq_file *seq;
} RELOCATED;

struct bpf_iter__task {
    struct bpf_iter_meta *meta;
    struct task_struct *task;
} RELOCATED;

SEC("iter/task")
int dump(struct bpf_iter__task *context)
{
    struct task_struct *task = context->task;
    struct seccomp_filter *filter = task ? BPF_CORE_READ(task, seccomp.filter) : NULL;
    unsigned long bits[2][8];

    if (!filter || bpf_core_read(bits[0], sizeof(bits[0]), &filter->cache.allow_native) ||
        bpf_core_read(bits[1], sizeof(bits[1]), &filter->cache.allow_compat))
        return 0;
    bpf_seq_write(context->meta->seq, bits, sizeof(bits));
    return 0;
}

char LICENSE[] SEC("license") = "GPL";
