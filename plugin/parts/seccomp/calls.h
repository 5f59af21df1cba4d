/* SPDX-License-Identifier: GPL-2.0-only */
/* Architectures, and the numbers and names of their system calls. */
#pragma once

#include "parts/host/syscall_names.h"

/* The bitmap ends with the kernel's table of calls, which stays below this. */
#define WEIR_SECCOMP_BITMAP_LIMIT 512

struct weir_seccomp_arch {
    const char *name;    /* libseccomp's */
    const char *machine; /* Docker's name for the machine whose kernel offers it */
    uint32_t token;      /* SCMP_ARCH_... */
    uint32_t audit;      /* what a filter loads as the architecture */
    uint32_t base;       /* of its call numbers */
};

/* Each machine's own architecture comes before its 32-bit ones. A NULL name ends the list. */
extern const struct weir_seccomp_arch weir_seccomp_arches[];

/* These return NULL if there is none. */
const struct weir_seccomp_arch *weir_seccomp_arch_named(const char *name);
const struct weir_seccomp_arch *weir_seccomp_arch_of(uint32_t token);

/* The 64-bit architecture of the machine that offers arch. */
const struct weir_seccomp_arch *weir_seccomp_arch_main(const struct weir_seccomp_arch *arch);

struct weir_seccomp_call {
    const struct weir_seccomp_arch *arch;
    uint32_t nr;
};

/* A set, ordered by architecture and number. */
typedef WEIR_VECTOR(struct weir_seccomp_call) weir_seccomp_calls;

void weir_seccomp_calls_free(weir_seccomp_calls *calls);
#define WEIR_SECCOMP_CALLS __attribute__((cleanup(weir_seccomp_calls_free))) weir_seccomp_calls

bool weir_seccomp_calls_have(const weir_seccomp_calls *calls, struct weir_seccomp_call call);
bool weir_seccomp_calls_use(const weir_seccomp_calls *calls, const struct weir_seccomp_arch *arch);

/* These return false if memory ran out. */
bool weir_seccomp_calls_add(weir_seccomp_calls *calls, struct weir_seccomp_call call);
bool weir_seccomp_calls_add_all(weir_seccomp_calls *calls, const struct weir_seccomp_arch *arch);

/* The number of a call, or -1 if that architecture has none of the name. */
int weir_seccomp_number(const struct weir_seccomp_arch *arch, const char *name);

struct weir_syscall_name weir_seccomp_name(struct weir_seccomp_call call);
