/* SPDX-License-Identifier: GPL-2.0-only */
/* The host detector's maps. User space sets the sizes that depend on max-profiles. */
#pragma once

#include "bpf/host/kernel.bpf.h"

#define DEPTH 64
#define TEXT 1024
#define NO_SLOT 0xffffffffU
#define KNOWN_FOLDERS 8192
#define FACT_HEAD __builtin_offsetof(struct weir_host_fact, text)

struct weir_host_control weir_control;
const volatile struct weir_host_special weir_special[2];
const volatile __u8 weir_acts[WEIR_HOST_CALLS]; /* enum weir_host_act */
const volatile __u64 weir_seed, weir_shared_folders[WEIR_HOST_SHARED_FOLDERS];

struct {
    __uint(type, BPF_MAP_TYPE_TASK_STORAGE);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __type(key, int);
    __type(value, struct weir_host_task);
} weir_tasks SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(map_flags, BPF_F_MMAPABLE);
    __uint(max_entries, 1);
    __type(key, __u32);
    __type(value, struct weir_host_profile);
} weir_profiles SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(max_entries, 1);
    __type(key, struct weir_host_key);
    __type(value, __u32);
} weir_slots SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_QUEUE);
    __uint(max_entries, 1);
    __type(value, __u32);
} weir_free SEC(".maps");

struct trie {
    __uint(type, BPF_MAP_TYPE_LPM_TRIE);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __uint(max_entries, 8192);
    __type(key, struct weir_host_prefix);
    __type(value, struct weir_host_match);
} weir_cgroups SEC(".maps"), weir_excluded SEC(".maps"), weir_protected SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(max_entries, 512);
    __type(key, char[WEIR_HOST_NAME]);
    __type(value, struct weir_host_match);
} weir_interpreters SEC(".maps");

/* By pid: the script of a process whose start was not seen. */
struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(map_flags, BPF_F_NO_PREALLOC);
    __uint(max_entries, 65536);
    __type(key, __u32);
    __type(value, char[WEIR_HOST_PATH]);
} weir_scripts SEC(".maps");

/* By pid: when a process that weir stopped is due to go on, on the monotonic clock. */
struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(max_entries, 4096);
    __type(key, __u32);
    __type(value, __u64);
} weir_stopped SEC(".maps");

/* By profile and new fact: when it last raised an alert. */
struct {
    __uint(type, BPF_MAP_TYPE_LRU_HASH);
    __uint(max_entries, 4096);
    __type(key, __u64);
    __type(value, __u64);
} weir_told SEC(".maps");

/* A set, and not events, so that a flood of anomalies cannot push alerts out of the ring. */
struct {
    __uint(type, BPF_MAP_TYPE_LRU_HASH);
    __uint(max_entries, WEIR_HOST_ODD_CALLS);
    __type(key, struct weir_host_odd_call);
    __type(value, __u8);
} weir_odd_calls SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, KNOWN_FOLDERS);
    __type(key, __u32);
    __type(value, __u64);
} weir_known_folders SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_RINGBUF);
    __uint(max_entries, 1 << 22);
} weir_events SEC(".maps");

/* What tells a made-up name from one that a person chose. */
struct name_shape {
    __u32 length, start, digits, switches, class, beyond_hex;
};

/* Loop state lives here, where the verifier does not track it, so it checks each callback once. */
struct scratch {
    const char *names[DEPTH];
    const void *node, *mount;
    __u32 count, length, floor, at;
    bool home, popping, cut;
    struct weir_host_key key;
    char script[TEXT];
    __u32 bits; /* with text, a struct weir_host_prefix */
    char text[TEXT + 256];

    /* The fact in hand, and the act that showed it. The sizes are those that masks can bound. */
    __u64 hash;
    union {
        struct weir_host_fact fact;
        char fact_room[FACT_HEAD + 512];
    };
    char path[512];
    __u32 remote[4], local[4], port;
    __u32 slot, folder, last_name;
    struct weir_host_written file;
    struct name_shape name;
    bool covered;                   /* by a tree */
    __u32 folder_depth, tree_depth; /* in names: of the file's folder, and of that tree */

    __u32 user, heir, source, source_at; /* while facts are inherited */
};

/* The kernel never nests a program within itself on a CPU, but one may preempt another. */
enum user {
    FOR_CALL,
    FOR_EXEC,
    FOR_EXIT,
    FOR_SCAN,
    FOR_SIGNAL,
    FOR_CONNECT,
    USERS,
};

struct {
    __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
    __uint(max_entries, USERS);
    __type(key, __u32);
    __type(value, struct scratch);
} weir_scratch SEC(".maps");

static __always_inline struct scratch *scratch_for(__u32 user)
{
    return bpf_map_lookup_elem(&weir_scratch, &user);
}

static __always_inline struct weir_host_task *state_of(struct task_struct *task)
{
    return bpf_task_storage_get(&weir_tasks, task, 0, 0);
}

static __always_inline struct weir_host_task *new_state(struct task_struct *task)
{
    struct weir_host_task *state =
        bpf_task_storage_get(&weir_tasks, task, 0, BPF_LOCAL_STORAGE_GET_F_CREATE);

    if (!state)
        __sync_fetch_and_add(&weir_control.tasks_full, 1);
    return state;
}

static __always_inline struct weir_host_profile *profile_at(__u32 slot)
{
    return bpf_map_lookup_elem(&weir_profiles, &slot);
}

static __always_inline struct weir_host_profile *profile_of(const struct weir_host_task *state)
{
    return profile_at(state->profile - 1);
}

static __always_inline __u64 wall_clock(void)
{
    return weir_control.boot_time + bpf_ktime_get_boot_ns();
}
