/* SPDX-License-Identifier: GPL-2.0-only */
/* The settings in weir.log that several sources use. */
#pragma once

#include "core/tree.h"

/* A group's name or number. WEIRLOG_NO_GROUP if the node is NULL or empty. */
int weir_shared_group(const struct weir_node *node, gid_t *group, struct weir_error *error);
bool weir_parse_group(const char *text, gid_t *group);

/* Leaves *path alone if the node is NULL or empty. */
int weir_shared_path(const struct weir_node *node, const char **path, struct weir_error *error);
