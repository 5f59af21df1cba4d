/* SPDX-License-Identifier: GPL-2.0-only */
/* Hands flows to the kernel, and takes them back. */
#pragma once

#include "suricata/engine/compat.h"

/* Where each flow keeps its part of this, and how that is freed. */
extern FlowStorageId weir_handover_storage;
void weir_handover_free(void *data);

/* Before Suricata looks up the packet's flow. True if that flow is bypassed: no logger will then
 * see the packet, so the caller must call weir_after_bypassed_packet(). */
bool weir_before_packet(Packet *packet);
void weir_after_bypassed_packet(Packet *packet, DetectEngineThreadCtx *detector);

/* After detection, with the packet's flow locked. */
void weir_after_packet(Packet *packet, DetectEngineThreadCtx *detector);

/* Before the last alerts and the record of a flow are written. */
void weir_end_flow(Flow *flow);
