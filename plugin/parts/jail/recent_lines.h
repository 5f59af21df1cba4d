/* SPDX-License-Identifier: GPL-2.0-only */
/* A ring of the lines of one jail's latest failures, from which a ban takes those that led to it.
 * The oldest are overwritten, so its memory is fixed. It is not saved. */
#pragma once

#include "core/address.h"

struct weir_recent_lines;

/* Makes the ring at the first call; free() it. The text is cut to WEIR_MAX_EXCERPT. */
void weir_recent_lines_add(struct weir_recent_lines **ring, const struct weir_prefix *prefix,
                           uint32_t time, uint32_t failures, const char *text, size_t size);

/* The lines of the prefix's last failures from a time on, oldest first, each printable and ended by
 * a newline. The caller frees the text, which may be NULL. */
char *weir_recent_lines_of(const struct weir_recent_lines *ring, const struct weir_prefix *prefix,
                           uint32_t from, uint32_t failures);
