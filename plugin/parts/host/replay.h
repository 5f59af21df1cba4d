/* SPDX-License-Identifier: GPL-2.0-only */
/* Runs the model on recorded traces: lines of a process's id and a call's number. */
#pragma once

#include "bpf/host/host.h"
#include "core/util.h"

struct weir_host_score {
    int64_t pid;
    uint64_t calls, anomalies;
    uint32_t max_lfc;
    struct weir_host_track track;
};

struct weir_host_replay {
    struct weir_host_profile profile;
    struct weir_host_model model;
    WEIR_VECTOR(struct weir_host_score *) scores; /* of the latest file, by first appearance */
    void *by_pid;
};

void weir_host_replay_init(struct weir_host_replay *replay, const struct weir_host_model *model);
void weir_host_replay_free(struct weir_host_replay *replay);

/* The path "-" is standard input. The first file that is tested ends the training. */
int weir_host_replay_file(struct weir_host_replay *replay, const char *path, bool test,
                          struct weir_error *error);
