/* SPDX-License-Identifier: GPL-2.0-only */
/* Runs the kernel program on a capture that Suricata reads. Live, the kernel decides on packets
 * while earlier ones wait in Suricata's ring. offload.lag gives a capture such a ring: a second
 * reader of the file runs ahead, and keeps the verdicts until Suricata gets there. */
#pragma once

#include "suricata/engine/compat.h"

int weir_offline_start(struct weir_error *error);

/* Call for each packet. True if the kernel program skipped it. */
bool weir_offline_skips(const Packet *packet);

/* The number of the latest packet that the second reader has run, or 0. */
uint64_t weir_offline_position(void);

/* True if one thread handles all packets. */
bool weir_runs_single(void);
