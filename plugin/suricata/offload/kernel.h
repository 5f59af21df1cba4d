/* SPDX-License-Identifier: GPL-2.0-only */
/* The loaded programs and their maps. Nothing is pinned, so all of it ends with the process. */
#pragma once

#include "suricata/offload/groups.h"

#include "bpf/offload/queue.h"

/* The pool of snapshots has a block for each so many flows. */
#define WEIR_FLOWS_FOR_A_BLOCK 64
#define WEIR_BLOCKS_MAX 4096

struct weir_kernel {
    struct offload_bpf *object;
    int xdp_fd, filter_fd, copy_fd, wakeups_fd;
    struct weir_bucket *index;
    struct weir_control *control;
    struct weir_classic *classic;
    struct weir_work *work;
    struct weir_flow *flows;
    struct weir_snapshot *pool;
    struct weir_mark *marks;
    struct weir_gre_bucket *gre;
    struct weir_queue *queues;
    size_t work_areas, map_bytes;
    struct weir_groups groups;

    pthread_mutex_t lock; /* for the index and what follows */
    /* Oldest first, so that a slot rests long before it is used again. */
    uint32_t *free_slots;
    uint32_t max_flows, free_first, free_count, serial;
    uint16_t free_blocks[WEIR_BLOCKS_MAX];
    uint32_t free_block_count;
};

struct weir_kernel_options {
    uint32_t max_flows;
    bool audit;      /* the programs only mark what they would skip */
    bool copies;     /* load the tc program, copy_fd */
    uint32_t queues; /* if not 0, filter_fd is for the sockets of so many NFQUEUEs */
    bool without_xdp, without_sockets;
};

/* Needs CAP_BPF, CAP_PERFMON and CAP_NET_ADMIN. Nothing else here does. */
int weir_kernel_load_with(struct weir_kernel *kernel, struct weir_kernel_options options,
                          struct weir_error *error);
int weir_kernel_load(struct weir_kernel *kernel, uint32_t max_flows, struct weir_error *error);
void weir_kernel_unload(struct weir_kernel *kernel);

/* Puts the filter on a capture's or a queue's socket. Sets errno if it fails. */
bool weir_kernel_filter_socket(const struct weir_kernel *kernel, int socket);

void weir_kernel_count(const struct weir_kernel *kernel, struct weir_counters *sum);

/* The time that the programs have run while someone had the kernel count it. */
double weir_kernel_run_seconds(const struct weir_kernel *kernel);

/* Runs the XDP program on a frame as if it had arrived at that time, in nanoseconds. For
 * captures: the kernel must not be attached. */
bool weir_kernel_would_skip(struct weir_kernel *kernel, const void *frame, uint32_t len,
                            uint64_t time);
