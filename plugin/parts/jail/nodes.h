/* SPDX-License-Identifier: GPL-2.0-only */
/* Copies of settings trees, within a process and for the worker. */
#pragma once

#include "core/tree.h"

#include <jansson.h>

static inline void weir_cleanup_node(struct weir_node **node)
{
    weir_node_free(*node);
}

#define WEIR_NODE __attribute__((cleanup(weir_cleanup_node)))

/* A NULL node becomes null. Without places, equal settings give equal JSON wherever they stand. */
json_t *weir_node_pack(const struct weir_node *node, bool places);

/* These two add the new node to parent, if there is one. NULL if memory ran out. */
struct weir_node *weir_node_unpack(const json_t *packed, struct weir_node *parent);
struct weir_node *weir_node_copy(const struct weir_node *node, struct weir_node *parent);
