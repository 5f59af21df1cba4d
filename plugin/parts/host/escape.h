/* SPDX-License-Identifier: GPL-2.0-only */
/* Paths and numbers as the records of profiles spell them. */
#pragma once

#include "bpf/host/host.h"

#include <jansson.h>

/* Reads so many hexadecimal digits, in lower case. */
bool weir_host_read_digits(const char *text, int digits, __u64 *value);

/* A path is bytes, and need not be UTF-8, so it is percent-encoded. The buffer must be zero. */
json_t *weir_host_write_path(const char *path);
bool weir_host_read_path(const json_t *string, char *path, size_t size);
