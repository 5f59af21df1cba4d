/* SPDX-License-Identifier: GPL-2.0-only */
/* The names of system calls. */
#pragma once

#include "bpf/host/host.h"

struct weir_host_name {
    char text[64];
};

/* "read"; "read/32" through the 32-bit entry; "syscall_600" if it has no name. */
struct weir_host_name weir_host_call_name(__u32 call);

/* The call that has this id in the profile; "other" for the id that several share. */
struct weir_host_name weir_host_id_name(const struct weir_host_profile *profile, __u32 id);

void weir_host_special_calls(struct weir_host_special *special, bool compat);

/* Fills in an enum weir_host_act for each call. */
void weir_host_act_calls(__u8 acts[WEIR_HOST_CALLS]);
