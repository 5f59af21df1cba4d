/* SPDX-License-Identifier: GPL-2.0-only */
/* The contract between the host detector's kernel programs and user space. */
#pragma once

#include "bpf/base.h"

#define WEIR_HOST_WINDOW 9
#define WEIR_HOST_FRAME 128
#define WEIR_HOST_HANDLERS 8
#define WEIR_HOST_PROFILES 16384
#define WEIR_HOST_PATH 376
#define WEIR_HOST_PREFIX 256
#define WEIR_HOST_NAME 16

/* A call is its number, plus WEIR_HOST_COMPAT if it came through the 32-bit entry. The last number
 * stands for all that are out of range. */
#define WEIR_HOST_NUMBERS 1024
#define WEIR_HOST_COMPAT WEIR_HOST_NUMBERS
#define WEIR_HOST_CALLS (2 * WEIR_HOST_NUMBERS)

/* A profile gives each new call a small id. 0 is none; once ids run out, calls share the last. */
#define WEIR_HOST_IDS 128
#define WEIR_HOST_SHARED_ID (WEIR_HOST_IDS - 1)

/* Both tables are in one: training in the low byte of each cell, testing in the high byte. */
#define WEIR_HOST_TRAINED 0x0080
#define WEIR_HOST_TESTED 0x8000
#define WEIR_HOST_CELLS (WEIR_HOST_CALLS + WEIR_HOST_IDS * WEIR_HOST_IDS)

enum weir_host_state {
    WEIR_HOST_TRAINING,
    WEIR_HOST_FROZEN,
    WEIR_HOST_NORMAL,
};

enum weir_host_scope {
    WEIR_HOST_SCOPE_OFF,
    WEIR_HOST_SCOPE_COMMANDS,
    WEIR_HOST_SCOPE_CGROUPS,
    WEIR_HOST_SCOPE_HOST,
};

/* Unused bytes are zero. */
struct weir_host_key {
    __u64 image; /* 0 where the path alone names the file; in a container, the file's version */
    char path[WEIR_HOST_PATH];
    char interpreter[128]; /* empty unless path is a script */
};

#define WEIR_HOST_NEVER 0xffffffffU

/* Each response applies above its LFC. */
struct weir_host_response {
    __u32 delay_above, exec_above, kill_above;
    __u64 delay_ns, max_delay_ns;
};

struct weir_host_profile {
    /* Read at every call. */
    __u32 state;
    __u32 epoch;   /* a change makes each task drop its window and frame */
    __u32 span;    /* bit d-1 for each distance d in the window */
    __u32 signals; /* taken by those of its processes that have threads */
    __u32 used;
    __u16 excluded, responds;
    struct weir_host_response response;
    __u64 version; /* of the file that the kernel loads; 0 if not known yet */

    /* Written as tasks run, so on a cache line of its own. Times are nanoseconds since 1970. */
    __u64 calls, train_count;
    __u64 modified_at; /* train_count at the last new pair */
    __u64 frozen_at, starts, anomalies;
    __u32 strays; /* isolated anomalies since the last alert */
    __u32 ids, learned;
    __u32 started_unknown; /* it started a program that has no profile */

    union {
        struct {
            __u16 call[WEIR_HOST_CALLS];              /* id, TRAINED and TESTED */
            __u16 pair[WEIR_HOST_IDS][WEIR_HOST_IDS]; /* [current][previous], bit distance-1 */
        };
        __u32 halves[WEIR_HOST_CELLS / 2]; /* BPF has no 16-bit atomics */
        __u64 words[WEIR_HOST_CELLS / 4];
    };
    __u64 started[WEIR_HOST_PROFILES / 64]; /* by slot */
    struct weir_host_key key;
    __u64 script_version; /* kept by user space: the kernel's hook does not get the script's file */
} __attribute__((aligned(64)));

_Static_assert(sizeof(struct weir_host_profile) <= 40000, "a profile takes at most 40 KB");

struct weir_host_model {
    __u32 window, frame, handlers, batch;
    __u32 freeze_ratio, alert_lfc, wipe_lfc, anomaly_limit;
    __u64 normal_wait_ns;
};

/* Whether a signal broke off the latest call, so that a repeat of it is no new call. */
enum weir_host_interruption {
    WEIR_HOST_WHOLE,
    WEIR_HOST_PERHAPS_BROKEN,
    WEIR_HOST_BROKEN,
};

/* The last eight calls as ids, the latest in the low byte. */
struct weir_host_window {
    __u64 ids;
    __u32 filled;      /* a bit for each of them that is there */
    __u32 interrupted; /* enum weir_host_interruption */
};

/* What the model keeps for a thread. */
struct weir_host_track {
    struct weir_host_window window;
    __u64 frame[2]; /* a bit for each of the last calls, set if it was anomalous */
    __u64 counted;
    __u32 pending; /* calls not yet added to the profile's counts */
};

enum weir_host_adoption {
    WEIR_HOST_SETTLED,
    WEIR_HOST_FOUND,  /* in scope, but its start was not seen */
    WEIR_HOST_LISTED, /* user space has had the chance to name its script */
};

struct weir_host_task {
    struct weir_host_track track;
    __u32 profile; /* slot + 1, or 0 */
    __u32 epoch;
    __u32 signals; /* the profile's count, as of its last call */
    __u32 depth;   /* of signal handlers */

    __u32 command; /* in the tree of a `weir host run` */
    __u32 adoption;
    __u32 signalled; /* of a leader: the profile's count at the process's last signal */
    __u32 doomed;
    __u64 delay_ns; /* of a SIGSTOP that is under way */

    /* The current burst of anomalies. */
    __u32 peak, unreported, last_call, last_lfc;
    struct weir_host_window last_window;

    struct {
        struct weir_host_window window;
        __u64 stack;
    } outer[WEIR_HOST_HANDLERS];
};

/* What the task iterator writes for each watched thread. */
struct weir_host_thread {
    __u32 pid, tid, uid, profile, adoption, epoch;
    __u64 calls, frame[2];
    char comm[WEIR_HOST_NAME];
};

enum weir_host_event_type {
    WEIR_HOST_CREATED,
    WEIR_HOST_ANOMALY,
    WEIR_HOST_STOPPED,
    WEIR_HOST_REPLACED,
    WEIR_HOST_OVER_LIMIT,
};

enum weir_host_action {
    WEIR_HOST_NO_ACTION,
    WEIR_HOST_DELAY,
    WEIR_HOST_STOP_EXEC,
    WEIR_HOST_KILL,
};

struct weir_host_event {
    __u32 type, slot, pid, tid, uid;
    __u32 lfc, count, action, call;
    __u64 delay_ns;
    struct weir_host_window window; /* before call */
    char comm[WEIR_HOST_NAME];
    char cgroup[WEIR_HOST_PREFIX];
};

/* A key of the tries of cgroups and excluded programs. A whole path includes its NUL. */
struct weir_host_prefix {
    __u32 bits;
    char text[WEIR_HOST_PREFIX];
};

struct weir_host_match {
    __u32 included;
    __u32 stamp; /* tells the entries of a reload from older ones */
};

/* The numbers of the calls that the hook treats apart. */
struct weir_host_special {
    __u32 sigreturn, rt_sigreturn, restart, execve, execveat;
};

struct weir_host_control {
    struct weir_host_model model;
    __u32 paused, scope;
    __u32 binding;  /* the iterator gives listed tasks their profiles */
    __u32 orphaned; /* weir is ending, and would resume nobody */
    __u64 boot_time;

    /* Where weir's own process runs. The iterator fills these in. */
    __u32 own_tid, pid_level;
    __u64 pid_space, root, cgroup_root;

    __u64 moves __attribute__((aligned(64))); /* of tasks between cgroups */
    __u64 lost_events, profiles_full, tasks_full, failed_responses;
    __u64 delays, stopped_execs, kills;
};

/* Never 0. Inode and device numbers stay out: they change with a reboot or a restore. */
WEIR_INLINE __u64 weir_host_version(__u64 size, __u64 seconds, __u64 nanoseconds)
{
    return ((size * 0x9e3779b97f4a7c15ULL) ^ (seconds * 1000000000 + nanoseconds)) << 1 | 1;
}
