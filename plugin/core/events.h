/* SPDX-License-Identifier: GPL-2.0-only */
/* How records reach Suricata's EVE output. A plugin that can write there listens in run-dir on a
 * SOCK_SEQPACKET socket with this suffix. A message is one of these bytes, then a JSON object. */
#pragma once

#define WEIR_EVENTS_SUFFIX ".events.sock"
#define WEIR_EVENT_SIZE_MAX 65536

enum weir_event_kind {
    WEIR_EVENT_RECORD = 'R',   /* a finished EVE record, without a newline */
    WEIR_EVENT_COUNTERS = 'C', /* {"PART": {"NAME": NUMBER}}, for stats.weir */
};
