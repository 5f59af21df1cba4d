/* SPDX-License-Identifier: GPL-2.0-only */
/* Turns Suricata's alerts into those of the feed. */
#pragma once

#include "suricata/engine/compat.h"

/* Reads HOME_NET as that engine has it or, given NULL, as Suricata started with. */
void weir_alerts_read_home(const DetectEngineCtx *engine);

/* In a worker, with the packet's flow locked. Never waits. */
void weir_alerts_pass_on(const Packet *packet);
