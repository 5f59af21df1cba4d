/* SPDX-License-Identifier: GPL-2.0-only */
/* Tells the kernel which GRE tunnels no rule looks at. */
#pragma once

#include "suricata/engine/compat.h"

/* Call after detection, for each packet of a followed flow. Lets the kernel skip packets of the GRE
 * tunnel that it came in, unless some rule could match those. */
void weir_admit_gre(const Packet *packet, DetectEngineThreadCtx *detector);
