/* SPDX-License-Identifier: GPL-2.0-only */
/* Rescues rows from a damaged SQLite file. */
#pragma once

#include "core/db/db.h"

/* Copies the rows that can still be read from the damaged file at path into the same tables of a
 * fresh database. It works on a copy, and so leaves that file as it is. */
int weir_db_salvage(const char *path, sqlite3 *fresh, const char *const *tables,
                    struct weir_salvage *salvage, struct weir_error *error);
