/* SPDX-License-Identifier: GPL-2.0-only */
/* The delay response: the kernel's program stops a process, and this resumes it after the delay.
 * A guard process resumes all of them if weir dies. */
#pragma once

#include "core/util.h"

#include <sys/queue.h>
#include <systemd/sd-event.h>

struct weir_host_delays {
    sd_event *loop;
    int stopped_fd; /* the map weir_stopped */
    pid_t guard;
    size_t count;
    LIST_HEAD(, weir_host_hold) holds;
};

/* Starts the guard, unless it runs. No delay may be turned on before this has succeeded. */
int weir_host_delays_guard(struct weir_host_delays *delays, struct weir_error *error);

/* The process has just stopped. */
void weir_host_delays_hold(struct weir_host_delays *delays, pid_t pid, uint64_t nanoseconds);

void weir_host_delays_release(struct weir_host_delays *delays);

/* For when the kernel's program stops no more processes. */
void weir_host_delays_close(struct weir_host_delays *delays);
