/* SPDX-License-Identifier: GPL-2.0-only */
/* Judges the fact in scratch: it is known, or is learned, or raises an alert. */
#pragma once

#include "bpf/host/event.bpf.h"
#include "bpf/host/facts.h"

#define HIGH_PORTS_APART 8
#define ALERTS_A_MINUTE 60 /* for each profile and kind of fact */

#define FACT_AT(scratch, at) ((scratch)->fact_room[bounded(at, 511) + FACT_HEAD])

enum fact_verdict {
    FACT_KNOWN,
    FACT_UNJUDGED,
    FACT_NEW,
};

enum letter_class {
    PUNCTUATION,
    DIGIT,
    LOWER,
    UPPER,
};

/* Dates, counters, hashes, and the names that mktemp and its kin make up. */
static __always_inline bool is_made_up(const struct name_shape *name)
{
    bool temporary = name->length >= 9 && name->start == ('t' << 16 | 'm' << 8 | 'p');

    return temporary || name->digits >= 4 || name->switches >= 3 ||
           (name->digits && !name->beyond_hex);
}

static __always_inline void shape_letter(struct name_shape *name, __u8 letter)
{
    __u32 class = letter >= '0' && letter <= '9'   ? DIGIT
                  : letter >= 'a' && letter <= 'z' ? LOWER
                  : letter >= 'A' && letter <= 'Z' ? UPPER
                                                   : PUNCTUATION;

    if (name->length++ < 3)
        name->start = name->start << 8 | letter;
    name->digits += class == DIGIT;
    name->beyond_hex |= class >= LOWER && (letter | 0x20) > 'f';
    if (class && name->class && class != name->class && !(name->class == UPPER && class == LOWER))
        name->switches++;
    name->class = class;
}

/* Copies a letter of the path to the fact. floor is the length without the last made-up names. */
static long pattern_letter(__u64 step, struct walk *walk)
{
    struct scratch *scratch = walk->scratch;
    __u8 letter = scratch->path[bounded(scratch->at++, 511)];

    if (letter && letter != '/') {
        shape_letter(&scratch->name, letter);
    } else if (scratch->name.length) {
        if (is_made_up(&scratch->name)) {
            scratch->length -= scratch->name.length;
            FACT_AT(scratch, scratch->length++) = '*';
        } else {
            scratch->floor = scratch->length;
        }
        scratch->name = (struct name_shape){};
    }
    if (!letter)
        return 1;
    if (letter == '/') {
        scratch->folder = scratch->floor;
        scratch->folder_depth++;
    }
    FACT_AT(scratch, scratch->length++) = (char)letter;
    return 0;
}

static __always_inline bool is_tree(__u32 kind)
{
    return kind == WEIR_HOST_WRITES || kind == WEIR_HOST_READS;
}

/* Makes a fact of scratch->path, with a star for each made-up name. A tree is the file's folder. */
__noinline int weir_path_fact(__u32 user, __u32 kind)
{
    struct scratch *scratch = scratch_for(user);
    struct walk walk = {scratch};

    if (!scratch)
        return 0;
    __builtin_memset(&scratch->fact, 0, FACT_HEAD);
    scratch->fact.kind = kind;
    if (kind == WEIR_HOST_STARTS) {
        scratch->fact.length =
            bpf_probe_read_kernel_str(scratch->fact.text, WEIR_HOST_PATH, scratch->path) - 1;
        return 0;
    }
    scratch->at = scratch->length = scratch->floor = scratch->folder = 0;
    scratch->folder_depth = -1;
    scratch->name = (struct name_shape){};
    bpf_loop(WEIR_HOST_PATH, pattern_letter, &walk, 0);
    if (is_tree(kind))
        scratch->length = scratch->folder ? scratch->folder : 1;
    FACT_AT(scratch, scratch->length) = 0;
    scratch->fact.length = scratch->length;
    return 0;
}

__noinline int weir_knows(__u32 slot, __u64 key)
{
    const struct weir_host_profile *profile = profile_at(slot);

    return profile && weir_host_knows(&profile->facts, key);
}

/* To write /run/nginx.pid is no licence for all that is below /run. */
static __always_inline bool is_shared_folder(__u64 hash)
{
    for (int i = 0; i < WEIR_HOST_SHARED_FOLDERS; i++) {
        if (weir_shared_folders[i] == hash)
            return true;
    }
    return false;
}

static long hash_letter(__u64 step, struct walk *walk)
{
    struct scratch *scratch = walk->scratch;
    __u8 letter = FACT_AT(scratch, scratch->at++);
    bool ends_name = letter == '/' || !letter;

    if (ends_name && is_tree(scratch->fact.kind) && scratch->fact.length > 1 &&
        !is_shared_folder(scratch->hash) &&
        weir_knows(scratch->slot, weir_host_fact_key(scratch->hash, &scratch->fact)))
        return scratch->covered = true;
    scratch->tree_depth += ends_name;
    if (letter)
        scratch->hash = weir_host_mix(scratch->hash, letter);
    return !letter;
}

/* Whether the profile has the fact, or a tree above it. Leaves the hash of its text in scratch. */
__noinline int weir_has_fact(__u32 user, __u32 slot)
{
    struct scratch *scratch = scratch_for(user);
    struct walk walk = {scratch};

    if (!scratch)
        return 0;
    scratch->hash = weir_seed;
    scratch->slot = slot;
    scratch->at = scratch->tree_depth = 0;
    scratch->covered = false;
    if (scratch->fact.length)
        bpf_loop(WEIR_HOST_PATH, hash_letter, &walk, 0);
    return scratch->covered || weir_knows(slot, weir_host_fact_key(scratch->hash, &scratch->fact));
}

/* The list is searched here, as the program may be too new for user space to have seen it. */
static __always_inline bool is_protected(struct scratch *scratch,
                                         const struct weir_host_profile *program)
{
    if (!program || program->spared)
        return program;
    scratch->bits = 8 * WEIR_HOST_PREFIX;
    bpf_probe_read_kernel_str(scratch->text, WEIR_HOST_PATH, program->key.path);
    return bpf_map_lookup_elem(&weir_protected, &scratch->bits);
}

static __always_inline __u32 respond_to_fact(struct scratch *scratch,
                                             const struct weir_host_profile *profile)
{
    struct task_struct *task = bpf_get_current_task_btf();
    const struct weir_host_task *state = state_of(task);
    __u32 action = profile->responds ? profile->response.on_fact : WEIR_HOST_NO_ACTION;

    if (!action || !state ||
        (action == WEIR_HOST_STOP_EXEC && scratch->fact.kind > WEIR_HOST_RUNS_MEMFD) ||
        pid_of(task) <= 1 || is_protected(scratch, profile_of(state)))
        return WEIR_HOST_NO_ACTION;
    if (bpf_send_signal(SIGKILL)) {
        __sync_fetch_and_add(&weir_control.failed_responses, 1);
        return WEIR_HOST_NO_ACTION;
    }
    if (action == WEIR_HOST_KILL)
        __sync_fetch_and_add(&weir_control.kills, 1);
    else
        __sync_fetch_and_add(&weir_control.stopped_execs, 1);
    return action;
}

/* A port scan must not fill the ring, or the operator's inbox. */
static __always_inline bool is_within_quota(struct weir_host_facts *facts, __u32 kind, __u64 now)
{
    __u32 *told = &facts->told[bounded(kind, WEIR_HOST_FACT_KINDS - 1)];
    __u32 minute = now / 60000000000ULL;

    if (*told >> 8 != minute)
        *told = minute << 8;
    if ((*told & 0xff) >= ALERTS_A_MINUTE)
        return false;
    *told += 1;
    return true;
}

/* A fact counts as told only once its event is in the ring. */
static __always_inline void alert(__u32 user, struct scratch *scratch, __u32 slot,
                                  struct weir_host_profile *profile, __u64 key)
{
    __u64 name = weir_host_mix(weir_host_mix(key, slot), weir_control.fact_epoch);
    __u64 now = bpf_ktime_get_boot_ns(), *told = bpf_map_lookup_elem(&weir_told, &name);
    bool repeated = told && now - *told < weir_control.model.fact_repeat_ns;
    __u32 action = respond_to_fact(scratch, profile);

    __sync_fetch_and_add(&weir_control.new_facts, 1);
    if (!action && repeated)
        return;
    if (!action && !is_within_quota(&profile->facts, scratch->fact.kind, now))
        __sync_fetch_and_add(&weir_control.muted_facts, 1);
    else if (weir_report(user, WEIR_HOST_NEW_FACT, slot, action))
        bpf_map_update_elem(&weir_told, &name, &now, BPF_ANY);
}

__noinline int weir_learn(__u32 user, __u32 slot, __u64 key)
{
    struct weir_host_profile *profile = profile_at(slot);
    struct scratch *scratch = scratch_for(user);

    if (!profile || !scratch)
        return FACT_UNJUDGED;
    if (weir_host_learn_fact(&profile->facts, key, &scratch->fact))
        return FACT_KNOWN;
    __sync_fetch_and_add(&profile->facts.overflows, 1);
    return FACT_UNJUDGED;
}

/* Returns an enum fact_verdict. A program that uses many high ports learns them as one, port 0. */
__noinline int weir_judge(__u32 user, __u32 slot)
{
    struct weir_host_profile *profile = profile_at(slot);
    struct scratch *scratch = scratch_for(user);
    struct weir_host_stage *stage;
    struct weir_host_fact *fact;
    __u64 key, any_port = 0;
    __u16 port;

    if (!profile || !scratch || profile->excluded || weir_control.paused)
        return FACT_UNJUDGED;
    if (weir_has_fact(user, slot))
        return FACT_KNOWN;
    fact = &scratch->fact;
    key = weir_host_fact_key(scratch->hash, fact);
    if ((port = fact->port) >= WEIR_HOST_HIGH_PORT) {
        fact->port = 0;
        any_port = weir_host_fact_key(scratch->hash, fact);
        fact->port = port;
        if (weir_knows(slot, any_port))
            return FACT_KNOWN;
    }
    stage = fact->kind == WEIR_HOST_READS ? &profile->facts.stages[1] : &profile->facts.stages[0];
    if (stage->state == WEIR_HOST_FACTS_NORMAL &&
        (wall_clock() >= profile->facts.accept_until || weir_host_is_dropped(fact->kind))) {
        alert(user, scratch, slot, profile, key);
        return FACT_NEW;
    }
    __sync_val_compare_and_swap(&stage->state, WEIR_HOST_FACTS_UNSEEN, WEIR_HOST_FACTS_TRAINING);
    stage->quiet_ms = 0;
    if (any_port &&
        (fact->kind == WEIR_HOST_LISTENS ? profile->facts.high_ports[1]
                                         : profile->facts.high_ports[0]) >= HIGH_PORTS_APART) {
        fact->port = 0;
        key = any_port;
    }
    return weir_learn(user, slot, key);
}
