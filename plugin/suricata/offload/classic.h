/* SPDX-License-Identifier: GPL-2.0-only */
/* Which classic BPF filters the socket program can run in the kernel's place. */
#pragma once

#include "bpf/offload/offload.h"
#include "core/util.h"

/* Fails, naming the instruction, unless classic.bpf.h runs each exactly as the kernel does.
 * Whether the filter is valid is for the kernel to say, when Suricata attaches it. */
int weir_classic_check(const struct weir_classic_insn *insns, size_t count,
                       struct weir_error *error);
