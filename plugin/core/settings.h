/* SPDX-License-Identifier: GPL-2.0-only */
/* The weir: section. docs/settings.md describes each setting. */
#pragma once

#include "core/tree.h"

#include <limits.h>
#include <net/if.h>

#define WEIR_SETTINGS_FILE "/etc/weir/weir.yaml"
#define WEIR_DAEMON_LOCK "daemon.lock" /* in run-dir, held with flock() */
#define WEIR_MIRRORS_MAX 32

enum weir_mode {
    WEIR_MODE_EXACT,
    WEIR_MODE_AUDIT,
    WEIR_MODE_PACKET,
    WEIR_MODE_OFF,
};

struct weir_names {
    char items[WEIR_MIRRORS_MAX][IF_NAMESIZE];
    size_t count;
};

struct weir_offload_settings {
    enum weir_mode mode;
    struct weir_names mirror;
    bool offline;
    uint32_t max_flows;
    char report[PATH_MAX];
    bool explain;
};

struct weir_settings {
    bool given;       /* some setting was set */
    bool want_daemon; /* one of them in ban, jails, host or fleet */
    char file[PATH_MAX];
    struct weir_node *tree; /* of that file. The parts of the daemon read their sections from it. */
    char state_dir[PATH_MAX];
    char run_dir[PATH_MAX];
    char pin_dir[PATH_MAX];
    struct weir_offload_settings offload;
    struct {
        char filename[PATH_MAX];
        uint32_t sid_base;
    } eve;
};

void weir_settings_init(struct weir_settings *settings);
void weir_settings_free(struct weir_settings *settings);

/* Declares settings that are freed at the end of their block. */
#define WEIR_SETTINGS(name)                                                                        \
    __attribute__((cleanup(weir_settings_free))) struct weir_settings name = {0}

/* Sets the setting with this dotted name below weir:, or adds to it if it is a list. */
int weir_settings_set(struct weir_settings *settings, const char *name, const char *value,
                      struct weir_error *error);

/* Reads the weir: section of weir.yaml or suricata.yaml, following include. Fails with EINVAL
 * at the first wrong setting, but still takes the others. */
int weir_settings_read(struct weir_settings *settings, const char *path, struct weir_error *error);

const char *weir_mode_name(enum weir_mode mode);
bool weir_names_has(const struct weir_names *names, const char *name);

/* Reads a struct weir_names. */
weir_field_reader weir_field_interfaces;
