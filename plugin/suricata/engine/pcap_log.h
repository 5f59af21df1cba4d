/* SPDX-License-Identifier: GPL-2.0-only */
/* Which packets Suricata's pcap-log output writes. None of them may be skipped. */
#pragma once

#include "suricata/engine/compat.h"

/* Takes the settings of the enabled output. False if it writes every packet. */
bool weir_pcap_log_read(const SCConfNode *settings);
bool weir_pcap_log_is_on(void);

/* True if a flow's packets are written from its first alert on. */
bool weir_pcap_log_follows_alerts(void);

/* True if a flow's first alert can write the segments that its streams hold. */
bool weir_pcap_log_dumps_streams(void);

/* True if it writes all plain packets of this flow, as it stands. */
bool weir_pcap_log_wants_flow(const Flow *flow);

/* True if it writes plain packets that follow this one in its direction. Tags are not covered. */
bool weir_pcap_log_wants_more(const Packet *packet);
