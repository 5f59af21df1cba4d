/* SPDX-License-Identifier: GPL-2.0-only */
/* What the daemon asks of each of its parts. Each part has a thread and an event loop of its
 * own, from which all calls but check and left_off come. */
#pragma once

#include "core/eve.h"

#include <systemd/sd-event.h>

/* What the daemon gives a part, valid until the part stops. SIGHUP, SIGINT, SIGTERM and SIGCHLD are
 * blocked, and SIGPIPE is ignored. A child must undo both before exec. */
struct weir_daemon {
    /* A reload changes this pointer. The old settings and their tree are freed once each part's
     * reload has returned, whatever it returned. The folders never change. */
    const struct weir_settings *settings;
    sd_event *loop;
    struct weir_eve *eve;
};

/* The part is needed only if another is on. */
#define WEIR_PART_SERVES 2

struct weir_part {
    const char *name;

    /* Changes nothing. Returns 1 if the settings turn the part on, WEIR_PART_SERVES, 0 if it is
     * off, or what is wrong with its sections. */
    int (*check)(const struct weir_settings *settings, struct weir_error *error);

    int (*start)(const struct weir_daemon *daemon, void **state, struct weir_error *error);
    int (*reload)(void *state, struct weir_error *error);
    void (*stop)(void *state);

    /* For settings that were read whole, and leave the part off. May be NULL. */
    void (*left_off)(const struct weir_settings *settings);

    /* An object for `weir status --json`, to which part, pid, version and, unless it is given,
     * active: true are added. "summary" is a list of lines for the terminal. The numbers in
     * "counters" also go to stats.weir.NAME. It is asked for every second, so keep it cheap. */
    json_t *(*status)(void *state);

    /* Answers weir_control_call(), or gives NULL and the error. May be NULL. */
    json_t *(*answer)(void *state, const json_t *request, struct weir_error *error);
};
