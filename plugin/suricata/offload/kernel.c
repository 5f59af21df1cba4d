// SPDX-License-Identifier: GPL-2.0-only
#include "suricata/offload/kernel.h"

#include "core/bpf.h"

#include <bpf/bpf.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include "offload.skel.h"

#define SHARED_MAPS 10

static size_t map_size(const struct bpf_map *map)
{
    return (size_t)bpf_map__value_size(map) * bpf_map__max_entries(map);
}

/* At most a quarter full, so that a bucket hardly ever overflows. */
static uint32_t bucket_count(const struct weir_kernel *kernel)
{
    uint32_t count = 1;

    while (count * WEIR_BUCKET_SIZE < 4 * kernel->max_flows)
        count *= 2;
    return count;
}

static uint32_t block_count(const struct weir_kernel *kernel)
{
    return WEIR_MIN((kernel->max_flows - 1) / WEIR_FLOWS_FOR_A_BLOCK + 1,
                    (uint32_t)WEIR_BLOCKS_MAX);
}

/* Also makes it the program that weir_socket() calls. */
static int use_filter(struct weir_kernel *kernel, const struct bpf_program *filter)
{
    int programs = bpf_map__fd(kernel->object->maps.weir_programs);

    kernel->filter_fd = bpf_program__fd(filter);
    return bpf_map_update_elem(programs, &(int){0}, &kernel->filter_fd, 0);
}

/* Only those that will run, since verifying them is most of the time that a start takes. */
static int load_programs(struct weir_kernel *kernel, struct weir_kernel_options options)
{
    struct offload_bpf *object = kernel->object;
    struct bpf_program *filter =
        options.queues ? object->progs.weir_queue_filter : object->progs.weir_filter;

    bpf_program__set_autoload(object->progs.weir_copy, options.copies);
    bpf_program__set_autoload(object->progs.weir_xdp, !options.queues && !options.without_xdp);
    bpf_program__set_autoload(object->progs.weir_queue_filter, false);
    bpf_program__set_autoload(object->progs.weir_filter, false);
    bpf_program__set_autoload(filter, !options.without_sockets);

    int result = offload_bpf__load(object);

    return result < 0 || options.without_sockets ? result : use_filter(kernel, filter);
}

static int load_object(struct weir_kernel *kernel, struct weir_kernel_options options,
                       struct weir_error *error)
{
    int cpus = libbpf_num_possible_cpus();

    kernel->object = cpus > 0 ? offload_bpf__open() : NULL;
    if (!kernel->object)
        return weir_fail_errno(error, "cannot open the BPF programs");
    kernel->work_areas = WEIR_SPARE_AREAS + cpus;
    bpf_map__set_max_entries(kernel->object->maps.weir_work, kernel->work_areas);
    bpf_map__set_max_entries(kernel->object->maps.weir_flows, kernel->max_flows);
    bpf_map__set_max_entries(kernel->object->maps.weir_pool,
                             block_count(kernel) * WEIR_POOLED_SNAPSHOTS);
    bpf_map__set_max_entries(kernel->object->maps.weir_index, bucket_count(kernel));
    bpf_map__set_max_entries(kernel->object->maps.weir_marks, options.audit ? WEIR_MARKS : 1);
    bpf_map__set_max_entries(kernel->object->maps.weir_queues, WEIR_MAX(options.queues, 1U));
    if (load_programs(kernel, options) == 0)
        return 0;
    if (errno == EPERM)
        return weir_fail(error, EPERM,
                         "no right to load BPF programs: start Suricata as root and use run-as, "
                         "or grant CAP_BPF, CAP_PERFMON and CAP_NET_ADMIN");
    return weir_fail_errno(error, "the kernel refused the BPF programs, which need Linux 6.1 and "
                                  "CAP_PERFMON (WEIR_DEBUG=1 shows its log)");
}

struct shared_map {
    const struct bpf_map *map;
    void **memory;
};

static void list_shared(struct weir_kernel *kernel, struct shared_map maps[SHARED_MAPS])
{
    const struct offload_bpf *object = kernel->object;

    maps[0] = (struct shared_map){object->maps.weir_control, (void **)&kernel->control};
    maps[1] = (struct shared_map){object->maps.weir_classic, (void **)&kernel->classic};
    maps[2] = (struct shared_map){object->maps.weir_work, (void **)&kernel->work};
    maps[3] = (struct shared_map){object->maps.weir_flows, (void **)&kernel->flows};
    maps[4] = (struct shared_map){object->maps.weir_arena, (void **)&kernel->groups.space.arena};
    maps[5] = (struct shared_map){object->maps.weir_index, (void **)&kernel->index};
    maps[6] = (struct shared_map){object->maps.weir_marks, (void **)&kernel->marks};
    maps[7] = (struct shared_map){object->maps.weir_queues, (void **)&kernel->queues};
    maps[8] = (struct shared_map){object->maps.weir_gre, (void **)&kernel->gre};
    maps[9] = (struct shared_map){object->maps.weir_pool, (void **)&kernel->pool};
}

static int share_maps(struct weir_kernel *kernel, struct weir_error *error)
{
    struct shared_map maps[SHARED_MAPS];

    list_shared(kernel, maps);
    for (int i = 0; i < SHARED_MAPS; i++) {
        /* Slots are used in turn, so each would else cost its first flow a page fault. */
        int flags = MAP_SHARED | (maps[i].memory == (void **)&kernel->flows ? MAP_POPULATE : 0);
        void *memory = mmap(NULL, map_size(maps[i].map), PROT_READ | PROT_WRITE, flags,
                            bpf_map__fd(maps[i].map), 0);

        if (memory == MAP_FAILED)
            return weir_fail_errno(error, "cannot map %s", bpf_map__name(maps[i].map));
        *maps[i].memory = memory;
        kernel->map_bytes += map_size(maps[i].map);
    }
    return 0;
}

int weir_kernel_load_with(struct weir_kernel *kernel, struct weir_kernel_options options,
                          struct weir_error *error)
{
    uint32_t max_flows = options.max_flows;

    *kernel =
        (struct weir_kernel){.filter_fd = -1, .max_flows = max_flows, .free_count = max_flows};
    pthread_mutex_init(&kernel->lock, NULL);

    libbpf_print_fn_t previous = weir_bpf_quiet();
    int result = load_object(kernel, options, error);

    libbpf_set_print(previous);
    if (!result)
        result = share_maps(kernel, error);
    if (!result && !(kernel->free_slots = calloc(max_flows, sizeof(uint32_t))))
        result = weir_fail_errno(error, "no memory for %u flows", max_flows);
    if (result < 0) {
        weir_kernel_unload(kernel);
        return result;
    }
    for (uint32_t slot = 0; slot < max_flows; slot++)
        kernel->free_slots[slot] = slot;
    for (size_t area = 0; area < kernel->work_areas; area++)
        kernel->work[area].account.credit = WEIR_FIRST_CREDIT;
    for (uint32_t block = block_count(kernel); block > 0; block--)
        kernel->free_blocks[kernel->free_block_count++] = block;
    kernel->xdp_fd = bpf_program__fd(kernel->object->progs.weir_xdp);
    kernel->copy_fd = options.copies ? bpf_program__fd(kernel->object->progs.weir_copy) : -1;
    kernel->wakeups_fd = bpf_map__fd(kernel->object->maps.weir_wakeups);
    kernel->control->bucket_mask = bucket_count(kernel) - 1;
    arc4random_buf(&kernel->control->seed, sizeof(kernel->control->seed));
    kernel->control->vlan_mask = 0xfff;
    kernel->control->audit = options.audit;
    weir_groups_init(&kernel->groups, kernel->control, kernel->groups.space.arena);
    return 0;
}

int weir_kernel_load(struct weir_kernel *kernel, uint32_t max_flows, struct weir_error *error)
{
    return weir_kernel_load_with(kernel, (struct weir_kernel_options){.max_flows = max_flows},
                                 error);
}

void weir_kernel_unload(struct weir_kernel *kernel)
{
    struct shared_map maps[SHARED_MAPS];

    if (!kernel->object)
        return;
    if (kernel->groups.control)
        weir_groups_use(&kernel->groups, NULL);
    list_shared(kernel, maps);
    for (int i = 0; i < SHARED_MAPS; i++) {
        if (*maps[i].memory)
            munmap(*maps[i].memory, map_size(maps[i].map));
    }
    offload_bpf__destroy(kernel->object);
    free(kernel->free_slots);
    *kernel = (struct weir_kernel){0};
}

static bool attach_program(int socket, int program)
{
    return setsockopt(socket, SOL_SOCKET, SO_ATTACH_BPF, &program, sizeof(program)) == 0;
}

/* The way through weir_socket() costs each packet a tail call. */
bool weir_kernel_filter_socket(const struct weir_kernel *kernel, int socket)
{
    return attach_program(socket, kernel->filter_fd) ||
           (errno == ENOMEM &&
            attach_program(socket, bpf_program__fd(kernel->object->progs.weir_socket)));
}

void weir_kernel_count(const struct weir_kernel *kernel, struct weir_counters *sum)
{
    *sum = (struct weir_counters){0};
    for (size_t area = 0; area < kernel->work_areas; area++) {
        const struct weir_counters *counters = &kernel->work[area].counters;

        for (int reason = 0; reason < WEIR_REASONS; reason++)
            sum->skipped[reason] += counters->skipped[reason];
        sum->skipped_bytes += counters->skipped_bytes;
        sum->scanned += counters->scanned;
        sum->hits += counters->hits;
        sum->passed += counters->passed;
    }
}

double weir_kernel_run_seconds(const struct weir_kernel *kernel)
{
    struct bpf_program *program = NULL;
    uint64_t nanoseconds = 0;

    while ((program = bpf_object__next_program(kernel->object->obj, program))) {
        struct bpf_prog_info info = {0};
        int fd = bpf_program__fd(program);

        if (fd >= 0 && bpf_obj_get_info_by_fd(fd, &info, &(uint32_t){sizeof(info)}) == 0)
            nanoseconds += info.run_time_ns;
    }
    return (double)nanoseconds / 1e9;
}

bool weir_kernel_would_skip(struct weir_kernel *kernel, const void *frame, uint32_t len,
                            uint64_t time)
{
    LIBBPF_OPTS(bpf_test_run_opts, run, .data_in = frame, .data_size_in = len);

    /* One at a time, since there is one clock. */
    pthread_mutex_lock(&kernel->lock);
    kernel->control->clock = WEIR_MAX(time, 1);

    bool skip = bpf_prog_test_run_opts(kernel->xdp_fd, &run) == 0 && run.retval == XDP_DROP;

    pthread_mutex_unlock(&kernel->lock);
    return skip;
}
