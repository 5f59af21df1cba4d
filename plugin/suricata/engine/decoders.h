/* SPDX-License-Identifier: GPL-2.0-only */
/* Tells the kernel which tunnels Suricata decodes. */
#pragma once

#include "bpf/offload/tunnel.h"

/* Suricata reads these settings only just before its rules. Tunnels stay with it where a skipped
 * packet's outer header could matter in other ways. */
void weir_describe_decoders(struct weir_decoders *decoders);
