/* SPDX-License-Identifier: GPL-2.0-only */
/* Checks SQLite's write-ahead log for damage that SQLite does not report. */
#pragma once

#include <stdbool.h>

/* Whether a write-ahead log holds commits that SQLite cannot reach. SQLite would drop them without
 * a word, and then write over them. A last transaction that is cut short is no damage. */
bool weir_wal_is_damaged(const char *path);
