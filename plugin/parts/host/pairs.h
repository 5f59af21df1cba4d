/* SPDX-License-Identifier: GPL-2.0-only */
/* The pairs behind an alert about the order of calls, so that they can be accepted by themselves.
 * They are kept as a string, which docs/internals/formats.md describes. */
#pragma once

#include "bpf/host/host.h"
#include "core/util.h"

#include <jansson.h>

typedef WEIR_VECTOR(struct weir_host_odd_call) weir_host_odd_calls;
typedef WEIR_VECTOR(uint32_t) weir_host_episodes;

/* What the kernel's map holds now. The caller frees the items. */
weir_host_odd_calls weir_host_odd_calls_read(int map_fd);

/* Those that the profile in that slot lacks, from these episodes. NULL if there are none. */
json_t *weir_host_pairs_write(const struct weir_host_profile *profile, uint32_t slot,
                              const weir_host_odd_calls *calls, const weir_host_episodes *episodes);

bool weir_host_pairs_are_sound(const json_t *pairs);

/* These two are about the testing table, and need sound pairs. */
bool weir_host_pairs_have(const struct weir_host_profile *profile, const json_t *pairs);
void weir_host_pairs_add(struct weir_host_profile *profile, const json_t *pairs);
