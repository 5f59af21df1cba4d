/* SPDX-License-Identifier: GPL-2.0-only */
/* The calls that the host detector saw a program make. */
#pragma once

#include "bpf/host/host.h"
#include "parts/seccomp/calls.h"

struct weir_seccomp_learned {
    weir_seccomp_calls seen;
    weir_seccomp_calls accepted; /* without anomalies, and those wiped from training */
    WEIR_VECTOR(struct weir_host_key) programs; /* those included, the one asked for first */
};

void weir_seccomp_learned_free(struct weir_seccomp_learned *learned);
#define WEIR_SECCOMP_LEARNED                                                                       \
    __attribute__((cleanup(weir_seccomp_learned_free))) struct weir_seccomp_learned

/*
 * With children, it includes all that the program started, at any depth. It logs each reason why
 * the calls may be too few for a filter. image is as for weir_host_summary_read().
 */
int weir_seccomp_learned_read(struct weir_seccomp_learned *learned, const char *state_dir,
                              const char *program, const uint64_t *image, bool children,
                              struct weir_error *error);
