/* SPDX-License-Identifier: GPL-2.0-only */
/* The weir: settings of suricata.yaml and weir.yaml, as one tree. Only the folders and the EVE file
 * are read here: each part reads its own section from the tree, and schema/schema.h lists them. */
#pragma once

#include "core/tree.h"

#include <limits.h>

#define WEIR_SURICATA_YAML "/etc/suricata/suricata.yaml"
#define WEIR_SETTINGS_FILE "/etc/weir/weir.yaml"
#define WEIR_DAEMON_LOCK "daemon.lock" /* in run-dir, held with flock() */

struct weir_settings {
    /* Absolute paths, or empty: the file that was asked for, and those that were read. */
    char config[PATH_MAX], suricata_file[PATH_MAX], weir_file[PATH_MAX];
    struct weir_node *tree;   /* has no empty section; NULL if there are none */
    size_t suricata_sections; /* so many of them, the first, are from suricata_file */
    char overridden[256];     /* the names of weir_file's sections that those hide */
    struct weir_error unread; /* why a file or an include, which may have had more, is left out */
    bool incomplete;          /* that, or a section has an unknown name */
    char state_dir[PATH_MAX];
    char run_dir[PATH_MAX];
    char pin_dir[PATH_MAX];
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

/* For schema/schema.c, which others call. These two fail with EINVAL if the weir: section of a file
 * is unreadable or a folder is wrong, but still take all that they can. */
int weir_settings_load(struct weir_settings *settings, const char *config,
                       struct weir_error *error);
int weir_settings_load_with(struct weir_settings *settings, const char *suricata_file,
                            struct weir_node *section, struct weir_node *overrides,
                            struct weir_error *error);

/* Whether the name below weir: is that of a folder. */
bool weir_settings_is_folder(const char *name);
int weir_settings_check_eve(const struct weir_node *section, struct weir_error *error);

/* The file that sets this section. For any other name, the file to which one would add it. */
const char *weir_settings_file(const struct weir_settings *settings, const char *section);
