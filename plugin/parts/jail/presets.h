/* SPDX-License-Identifier: GPL-2.0-only */
/* The jails of rules/jails, which give a jail its defaults. */
#pragma once

#include "core/tree.h"

#include <string.h>

/* Before its name, where a setting has its file. */
#define WEIR_PRESET_ORIGIN "preset "

struct weir_preset {
    const char *name, *text;
};

/* Made by part.mk, and ended by a NULL name. */
extern const struct weir_preset weir_presets[];

const struct weir_preset *weir_preset_find(const char *name);

/* The caller frees the mapping. */
int weir_preset_parse(const struct weir_preset *preset, struct weir_node **mapping,
                      struct weir_error *error);

static inline bool weir_is_from_preset(const struct weir_node *node)
{
    return node->file && !strncmp(node->file, WEIR_PRESET_ORIGIN, strlen(WEIR_PRESET_ORIGIN));
}

/* Adds to a jail's mapping what its preset has and it lacks. */
int weir_preset_apply(struct weir_node *jail, struct weir_error *error);
