/* SPDX-License-Identifier: GPL-2.0-only */
/* The host detector's state in user space, and what keeps it in step with the kernel, the
 * settings and the files on disk. */
#pragma once

#include "parts/host/alerts.h"
#include "parts/host/archive.h"
#include "parts/host/delay.h"
#include "parts/host/kernel.h"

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
    int64_t aged_at, unswept_ms;
    uint64_t swept_starts[WEIR_HOST_PROFILES]; /* each profile's starts at the last sweep */
    uint64_t failed_saves, expired;
    bool told_full, save_soon, closing;
    char own_path[PATH_MAX];
    struct {
        bool configured; /* the settings have been applied to the profile */
        uint64_t starts; /* the profile's starts when its script was last checked */
    } checked[WEIR_HOST_PROFILES];
};

/* The ring buffer's callback for a struct weir_host_event. data is the struct weir_host. */
int weir_host_on_event(void *data, void *bytes, size_t size);

/* Records the libraries that the running programs with a response have loaded. */
void weir_host_find_libraries(struct weir_host *host);

/* Handles the events that wait, and brings each profile's state and response up to date. */
void weir_host_catch_up(struct weir_host *host);
int weir_host_save(struct weir_host *host, struct weir_error *error);

/* Returns its pairs and facts to training, with an alert that gives the reason if it was normal. */
void weir_host_retrain(struct weir_host *host, struct weir_host_profile *profile,
                       const char *reason);

/* Deletes a profile that no task has, or counts for. */
int weir_host_remove(struct weir_host *host, struct weir_host_profile *profile, const char *reason,
                     struct weir_error *error);

/* Makes the kernel judge all facts afresh. For after a change to any profile. */
void weir_host_facts_changed(struct weir_host *host);

static inline bool weir_host_runs(const struct weir_host *host)
{
    return host->mode >= WEIR_HOST_ALONE;
}
