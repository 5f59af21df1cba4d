/* SPDX-License-Identifier: GPL-2.0-only */
/* Joins the lines that share an <F-MLFID>: one may name the offender, and another the failure. */
#pragma once

#include "worker/filter/tags.h"

/* The latest connections of one stream. The oldest is evicted for a new one. */
struct weir_connections;

struct weir_connections *weir_connections_new(void);

/*
 * Takes in what a line captured, and completes the captures from the connection's earlier lines.
 * They stay valid until the next call. True if the line is a failure of a known offender.
 */
bool weir_connections_merge(struct weir_connections *connections, struct weir_captures *captures,
                            int64_t now);
