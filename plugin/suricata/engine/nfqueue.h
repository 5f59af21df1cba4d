/* SPDX-License-Identifier: GPL-2.0-only */
/* The offload under NFQUEUE: follows Suricata's reading of each queue, and its verdicts. */
#pragma once

#include "suricata/engine/compat.h"

/* Lists the queues as the plugin's interfaces, and hooks them. Needs the loaded programs. */
int weir_nfqueue_attach(struct weir_error *error);

/* Call after detection. */
void weir_nfqueue_after_packet(const Packet *packet);

/* Which of the interfaces the packet came from, and its number there. */
size_t weir_nfqueue_index(const Packet *packet);
uint32_t weir_nfqueue_id(const Packet *packet);
