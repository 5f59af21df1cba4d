/* SPDX-License-Identifier: GPL-2.0-only */
/* Tells the kernel which rules apply to a GRE tunnel's outer packets. */
#pragma once

#include "suricata/engine/compat.h"

/* Call after detection, for each packet of a followed flow. Until then nothing is skipped in the
 * GRE tunnel that it came in. */
void weir_admit_gre(const Packet *packet, DetectEngineThreadCtx *detector);
