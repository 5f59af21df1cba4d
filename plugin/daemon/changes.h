/* SPDX-License-Identifier: GPL-2.0-only */
/* What a reload would change, for `weir doctor`. */
#pragma once

#include "core/settings.h"

/* Reads the files of these settings again. Returns the names under each section that differ now,
 * each as a list of the section and the name, or NULL and the error. */
json_t *weir_daemon_changes(const struct weir_settings *settings, struct weir_error *error);
