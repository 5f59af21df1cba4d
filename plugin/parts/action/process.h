/* SPDX-License-Identifier: GPL-2.0-only */
/* One try of an action, in a process of its own, which the event loop watches and times. */
#pragma once

#include "core/util.h"

#include <jansson.h>
#include <systemd/sd-event.h>

/* status is that of exit(), or -1. why is empty if it is 0. */
typedef void weir_action_ended(void *data, int status, const char *why);

struct weir_action_process {
    pid_t pid; /* 0 if none runs */
    sd_event_source *on_exit, *on_output, *on_timeout;
    bool timed_out;
    char output[256]; /* its start */
    size_t output_size;
    weir_action_ended *ended;
    void *data;
};

/* Takes the job that job.h describes. */
int weir_action_process_start(struct weir_action_process *process, sd_event *loop,
                              const json_t *job, weir_action_ended *ended, void *data,
                              struct weir_error *error);

/* Kills it, if one runs, and does not call back. */
void weir_action_process_stop(struct weir_action_process *process);
