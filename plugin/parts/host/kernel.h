/* SPDX-License-Identifier: GPL-2.0-only */
/* Loads the host detector's kernel programs, and says which tasks they watch. */
#pragma once

#include "parts/host/profiles.h"
#include "parts/host/settings.h"

struct weir_host_kernel {
    struct host_bpf *object;
    struct weir_host_control *control;
    int events_fd, stopped_fd, odd_calls_fd;
    uint32_t stamp;
    uint64_t moves; /* between cgroups, counted at the last scan */
};

typedef WEIR_VECTOR(struct weir_host_thread) weir_host_threads;

/* Attaches the programs too, but they watch nothing until they are configured. */
int weir_host_kernel_load(struct weir_host_kernel *kernel, struct weir_host_profiles *profiles,
                          uint32_t max_profiles, struct weir_error *error);
void weir_host_kernel_detach(struct weir_host_kernel *kernel);
void weir_host_kernel_close(struct weir_host_kernel *kernel);

int weir_host_kernel_configure(struct weir_host_kernel *kernel,
                               const struct weir_host_settings *settings, struct weir_error *error);

/* Watches the process from its next exec on, and all that it starts. */
int weir_host_kernel_watch(struct weir_host_kernel *kernel, pid_t pid, struct weir_error *error);

/* Watches the running tasks that are in scope, and no others, and lists them.
 * The caller frees the list's items. */
int weir_host_kernel_scan(struct weir_host_kernel *kernel, weir_host_threads *threads,
                          struct weir_error *error);

/* How often the kernel did not run a program, because it was running on that CPU already. */
uint64_t weir_host_kernel_misses(const struct weir_host_kernel *kernel);
