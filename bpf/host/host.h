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
    __u32 on_fact; /* enum weir_host_action */
    __u64 delay_ns, max_delay_ns;
};

#define WEIR_HOST_FACTS 256
#define WEIR_HOST_FACT_KEYS 512 /* twice that, so that probes are short */
#define WEIR_HOST_FACT_POOL 16384
#define WEIR_HOST_HIGH_PORT 32768
#define WEIR_HOST_SHARED_FOLDERS 16

/* In the order of their sids. Those that start a program come first. */
enum weir_host_fact_kind {
    WEIR_HOST_NO_FACT,
    WEIR_HOST_STARTS,
    WEIR_HOST_RUNS_WRITTEN,
    WEIR_HOST_RUNS_MEMFD,
    WEIR_HOST_CONNECTS,
    WEIR_HOST_LISTENS,
    WEIR_HOST_WRITES,
    WEIR_HOST_READS,
    WEIR_HOST_FACT_KINDS,
};

enum weir_host_peer {
    WEIR_HOST_PEER_ANY,
    WEIR_HOST_PEER_HOST,
    WEIR_HOST_PEER_PRIVATE,
    WEIR_HOST_PEER_PUBLIC,
};

struct weir_host_fact {
    __u8 kind, peer, udp, unused;
    __u16 port; /* 0 for any high one */
    __u16 length;
    char text[WEIR_HOST_PATH];
};

enum weir_host_fact_state {
    WEIR_HOST_FACTS_UNSEEN, /* the program has not run as a service */
    WEIR_HOST_FACTS_TRAINING,
    WEIR_HOST_FACTS_NORMAL,
};

struct weir_host_stage {
    __u32 state;
    __u64 quiet_ms; /* watched since the last new fact; user space counts it up */
};

/* A file that was opened for writing, by the kernel's addresses, which may since be another's. */
struct weir_host_written {
    __u64 mount, dentry, folder, identity;
};

struct weir_host_facts {
    struct weir_host_stage stages[2]; /* reads have their own, as they may be asked for later */
    __u64 accept_until;               /* the end of a maintenance window */
    __u64 overflows;
    __u32 count, used, changes;
    __u32 high_ports[2]; /* connected to, and listened on */

    __u32 told[WEIR_HOST_FACT_KINDS];      /* the minute << 8, and the alerts in it */
    struct weir_host_written last_written; /* by any task that counts for the profile */
    __u64 keys[WEIR_HOST_FACT_KEYS];
    /* Facts, each cut after its text. The last may reach past WEIR_HOST_FACT_POOL. */
    char pool[WEIR_HOST_FACT_POOL + sizeof(struct weir_host_fact)];
};

struct weir_host_profile {
    /* Read at every call. */
    __u32 state;
    __u32 epoch;   /* a change makes each task drop its window and frame */
    __u32 span;    /* bit d-1 for each distance d in the window */
    __u32 signals; /* taken by those of its processes that have threads */
    __u32 used;
    __u8 excluded, responds, spared; /* no response touches a program that is spared */
    struct weir_host_response response;
    __u64 version; /* of the file that the kernel loads; 0 if not known yet */

    /* Written as tasks run, so on a cache line of its own. Times are nanoseconds since 1970. */
    __u64 calls, train_count;
    __u64 modified_at; /* train_count at the last new pair */
    __u64 frozen_at, starts, anomalies;
    __u32 strays; /* isolated anomalies since the last alert */
    __u32 ids, learned;
    __u32 started_unknown; /* it started a program that has no profile */
    __u32 dropped;         /* a watched program wrote this file and then ran it */
    __u32 acceptances;     /* of the pairs of an alert */
    __u64 gone_ms;         /* for how long user space has found the file gone */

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
    struct weir_host_facts facts;
} __attribute__((aligned(64)));

_Static_assert(sizeof(struct weir_host_profile) < 64000, "a profile stays under 64 KB");

struct weir_host_model {
    __u32 window, frame, handlers, batch;
    __u32 freeze_ratio, alert_lfc, wipe_lfc, anomaly_limit;
    __u64 normal_wait_ns, fact_repeat_ns;
    bool reads, arguments;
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

/* What a program is to the facts. The map of interpreters holds these. */
enum weir_host_role {
    WEIR_HOST_BINARY,
    WEIR_HOST_INTERPRETER, /* or a script */
    WEIR_HOST_SHELL,       /* without a script */
};

/* Which of the programs that a task starts go on counting for its owner. */
enum weir_host_keeps {
    WEIR_HOST_KEEPS_NONE,
    WEIR_HOST_KEEPS_SCRIPTS, /* and shells and interpreters */
    WEIR_HOST_KEEPS_ALL,
};

struct weir_host_owner {
    __u32 profile; /* slot + 1, or 0 */
    __u32 tgid, keeps;
    __u64 cgroup; /* of the task's parent, at the fork */
};

/* The calls that can carry a fact. */
enum weir_host_act {
    WEIR_HOST_NO_ACT,
    WEIR_HOST_OPEN,   /* with its flags second */
    WEIR_HOST_OPENAT, /* third */
    WEIR_HOST_CREATE, /* in no register */
    WEIR_HOST_BIND,   /* these three are in socketcall's order */
    WEIR_HOST_CONNECT,
    WEIR_HOST_LISTEN,
    WEIR_HOST_SOCKETCALL,
    WEIR_HOST_RENAME,
};

/* A thread's last call, if its result has yet to be looked at. */
struct weir_host_awaited {
    __u16 act;
    __u16 waits;   /* calls since an open that named no descriptor */
    __u32 fd;      /* for an open, the index of a word of descriptors */
    __u64 open[2]; /* that word and the next, before the open */
};

/* A script that its interpreter has yet to open. */
struct weir_host_script {
    __u64 name[2];       /* the start of its last name */
    __u64 given, judged; /* hashes of its path as it was given, and as that was made absolute */
    __u32 given_size, starter, calls;
    __u32 opening; /* the thread's last open named it */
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

    struct weir_host_owner owner;
    struct weir_host_awaited awaited;
    struct weir_host_script script;
    struct weir_host_written last_written;

    /* The current burst of anomalies. */
    __u32 peak, unreported, last_call, last_lfc;
    __u32 episode; /* numbers the anomalies that follow each other within a frame; 0 for none */
    struct weir_host_window last_window;

    struct {
        struct weir_host_window window;
        __u64 stack;
    } outer[WEIR_HOST_HANDLERS];
};

#define WEIR_HOST_ODD_CALLS 16384

/* An anomalous call, and the window before it. */
struct weir_host_odd_call {
    __u64 ids;
    __u32 episode, slot, call, filled;
};

/* What the task iterator writes for each watched thread. */
struct weir_host_thread {
    __u32 pid, tid, uid, profile, owner, adoption, epoch;
    __u64 calls, frame[2];
    char comm[WEIR_HOST_NAME];
};

enum weir_host_event_type {
    WEIR_HOST_CREATED,
    WEIR_HOST_ANOMALY,
    WEIR_HOST_STOPPED,
    WEIR_HOST_REPLACED,
    WEIR_HOST_OVER_LIMIT,
    WEIR_HOST_NEW_FACT,
};

enum weir_host_action {
    WEIR_HOST_NO_ACTION,
    WEIR_HOST_DELAY,
    WEIR_HOST_STOP_EXEC,
    WEIR_HOST_KILL,
};

#define WEIR_HOST_PARENTS 8
#define WEIR_HOST_ARGUMENTS 512

struct weir_host_event {
    __u32 type, slot, pid, tid, uid;
    __u32 lfc, count, action, call, episode;
    __u64 delay_ns;
    struct weir_host_window window; /* before call */
    char comm[WEIR_HOST_NAME];
    struct {
        __u32 pid; /* 0 ends the chain */
        char comm[WEIR_HOST_NAME];
    } parents[WEIR_HOST_PARENTS];
    __u32 arguments_size; /* which may be more than was kept */
    __u32 program;        /* the task's own profile, as slot + 1; slot is its owner's for a fact */
    char cgroup[WEIR_HOST_PREFIX];
    char arguments[WEIR_HOST_ARGUMENTS];

    /* A new fact, and the act that showed it. */
    struct weir_host_fact fact;
    char path[WEIR_HOST_PATH];
    __u32 address[4], port; /* IPv4 is mapped into IPv6 */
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
    __u32 fact_epoch; /* a change makes the kernel forget which folders were known, and what it told
                       */

    /* Where weir's own process runs. The iterator fills these in. */
    __u32 own_tid, pid_level;
    __u64 pid_space, root, cgroup_root;

    __u64 moves __attribute__((aligned(64))); /* of tasks between cgroups */
    __u64 lost_events, profiles_full, tasks_full, failed_responses;
    __u64 delays, stopped_execs, kills, new_facts, muted_facts;
    __u32 episodes;
};

/* Never 0. Inode and device numbers stay out: they change with a reboot or a restore. */
WEIR_INLINE __u64 weir_host_version(__u64 size, __u64 seconds, __u64 nanoseconds)
{
    return ((size * 0x9e3779b97f4a7c15ULL) ^ (seconds * 1000000000 + nanoseconds)) << 1 | 1;
}
