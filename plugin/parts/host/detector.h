/* SPDX-License-Identifier: GPL-2.0-only */
/* The host detector, as the daemon, `weir host run` and the commands on saved profiles use it. */
#pragma once

#include "parts/host/alerts.h"
#include "parts/host/archive.h"
#include "parts/host/delay.h"
#include "parts/host/kernel.h"

#define WEIR_HOST_SOCKET_FOLDER "/host" /* in run-dir */

enum weir_host_mode {
    WEIR_HOST_READING, /* the saved profiles, with no kernel program */
    WEIR_HOST_EDITING,
    WEIR_HOST_ALONE, /* for one command's tree, whatever scope the settings have */
    WEIR_HOST_DAEMON,
};

struct weir_host {
    enum weir_host_mode mode;
    struct weir_host_settings settings;
    struct weir_host_profiles profiles;
    struct weir_host_archive archive;
    struct weir_host_alerts alerts;

    /* The rest is for a detector that runs. */
    struct weir_host_kernel kernel;
    struct weir_host_delays delays;
    struct ring_buffer *ring;
    int listener;
    sd_event_source *events, *commands, *tick;
    double saved_at, find_libraries_at;
    uint64_t failed_saves;
    bool told_full, save_soon, closing;
    char own_path[PATH_MAX];
    struct {
        bool ruled;      /* the settings have been applied to it */
        uint64_t starts; /* when its script was last looked at */
    } notes[WEIR_HOST_PROFILES];
};

/* The loop is NULL in the first two modes. */
int weir_host_open(struct weir_host **opened, enum weir_host_mode mode,
                   const struct weir_settings *settings, sd_event *loop, struct weir_eve *eve,
                   struct weir_error *error);
int weir_host_reload(struct weir_host *host, const struct weir_settings *settings,
                     struct weir_error *error);

/* A detector that runs saves its profiles first, and returns whether that worked. */
int weir_host_close(struct weir_host *host, struct weir_error *error);

/* Handles the events that wait, and brings each profile's state and response up to date. */
void weir_host_catch_up(struct weir_host *host);
int weir_host_save(struct weir_host *host, struct weir_error *error);

/* Whether the request can do without the right to change the saved profiles. */
bool weir_host_only_reads(const json_t *request);

/* Each answer is a list. */
json_t *weir_host_command(struct weir_host *host, const json_t *request, struct weir_error *error);

static inline bool weir_host_runs(const struct weir_host *host)
{
    return host->mode >= WEIR_HOST_ALONE;
}
