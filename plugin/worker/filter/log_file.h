/* SPDX-License-Identifier: GPL-2.0-only */
/* Reads a whole log once, for trying a filter on it. */
#pragma once

#include "core/util.h"

/* A line past WEIR_FILTER_MAX_LINE may come cut short, but still past it. */
typedef void weir_line_visitor(void *context, const char *text, size_t length);

/* The file may be compressed with gzip. "-" is standard input. */
int weir_log_file_read(const char *path, weir_line_visitor *visit, void *context,
                       struct weir_error *error);
