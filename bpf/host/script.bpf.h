/* SPDX-License-Identifier: GPL-2.0-only */
/* The exec hook is given a script's name, but not its file. So the file is judged when the
 * interpreter opens it. The name only tells which open that is: the path comes from the file. */
#pragma once

#include "bpf/host/fact.bpf.h"

#define SCRIPT_CALLS 4096 /* within which an interpreter is expected to open its script */

static long hash_script_letter(__u64 step, struct walk *walk)
{
    struct scratch *scratch = walk->scratch;
    __u8 letter = scratch->script[bounded(scratch->at++, TEXT - 1)];

    if (letter)
        scratch->hash = weir_host_mix(scratch->hash, letter);
    if (letter == '/')
        scratch->last_name = scratch->at;
    return !letter;
}

/* Of scratch->script from that offset on. Leaves the offsets of its last name and past its NUL. */
static __always_inline __u64 hash_script(struct scratch *scratch, __u32 from)
{
    struct walk walk = {scratch};

    scratch->hash = weir_seed;
    scratch->at = scratch->last_name = from;
    bpf_loop(TEXT, hash_script_letter, &walk, 0);
    return scratch->hash;
}

static __always_inline __u64 hash_path(struct scratch *scratch)
{
    bpf_probe_read_kernel_str(scratch->script, WEIR_HOST_PATH, scratch->path);
    return hash_script(scratch, 0);
}

/* For the script that was named scratch->script, which is scratch->path when made absolute. */
static __always_inline void await_script(struct scratch *scratch, struct weir_host_script *script,
                                         __u32 starter)
{
    __u32 from = scratch->script[0] == '.' && scratch->script[1] == '/' ? 2 : 0;

    *script = (struct weir_host_script){.starter = starter, .calls = SCRIPT_CALLS};
    script->given = hash_script(scratch, from);
    script->given_size = scratch->at - from;
    bpf_probe_read_kernel_str(script->name, sizeof(script->name),
                              &scratch->script[bounded(scratch->last_name, TEXT - 1)]);
    script->judged = hash_path(scratch);
}

/* At the entry of an open. The interpreter may have put its folder before the script's name. */
__noinline int weir_note_opening(struct weir_host_task *state, __u64 name)
{
    struct scratch *scratch = scratch_for(FOR_CALL);
    long from;

    if (!state || !scratch)
        return 0;
    from = bpf_probe_read_user_str(scratch->script, TEXT, pointer_to(name)) -
           (long)state->script.given_size;
    state->script.opening = from >= 0 &&
                            (!from || scratch->script[bounded(from - 1, TEXT - 1)] == '/') &&
                            hash_script(scratch, from) == state->script.given;
    return 0;
}

/* An interpreter that follows links by itself, as Node.js does, opens another path. */
static __always_inline bool has_script_name(const struct weir_host_script *script,
                                            const struct file *file)
{
    __u64 name[2] = {};

    bpf_probe_read_kernel_str(name, sizeof(name), BPF_CORE_READ(file, f_path.dentry, d_name.name));
    return name[0] == script->name[0] && name[1] == script->name[1];
}
