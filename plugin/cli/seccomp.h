/* SPDX-License-Identifier: GPL-2.0-only */
/* What the commands of weir seccomp share. */
#pragma once

#include "cli/cli.h"
#include "parts/seccomp/export.h"

#define WEIR_SECCOMP_EXPORT_HELP                                                                   \
    "  --image N        the profile of a container's EXE, as weir host profiles lists it\n"        \
    "  --children       take in the programs that EXE was seen to start\n"                         \
    "  --allow CALLS    allow these too, as in futex,madvise\n"                                    \
    "  --deny ACTION    for all other calls: kill, or an errno (EPERM)\n"                          \
    "  --log            a trial: let all other calls run, and have the kernel log them\n"

#define WEIR_SECCOMP_CAPS_HELP                                                                     \
    "  --cap-add CAPS   for a JSON profile's conditions, as in SYS_ADMIN,BPF or ALL;\n"            \
    "  --cap-drop CAPS  both change Docker's default set\n"

#define WEIR_SECCOMP_CONFIG_HELP                                                                   \
    "  -c FILE          the weir.yaml or suricata.yaml that names state-dir\n"

struct weir_seccomp_options {
    const char *config;
    char **operands;
    int count;
    struct weir_seccomp_target target;
    struct weir_seccomp_export export;
    bool children, has_image;
    uint64_t image;
    bool shaped; /* by an option that only applies to a learned profile's filter */
    const struct weir_seccomp_arch *arch;
    bool all_arches, json, listing;
    const char *learned, *output;
    pid_t pid;
};

struct weir_seccomp_command {
    const char *help;
    const char *options; /* the names of those it takes; see the table in seccomp.c */
    bool takes_command;  /* after "--" */
    int (*run)(const struct weir_seccomp_options *options, char **command);
};

extern const struct weir_seccomp_command weir_seccomp_explain, weir_seccomp_export,
    weir_seccomp_run;

/* These report what goes wrong, and return an exit status. */
int weir_seccomp_cli_learned(struct weir_seccomp_learned *learned,
                             const struct weir_seccomp_options *options, const char *program);

/* Stacks the filter of each operand: a file's, or that of a program's learned profile. */
int weir_seccomp_cli_stack(weir_seccomp_stack *stack, const struct weir_seccomp_options *options);
