/* SPDX-License-Identifier: GPL-2.0-only */
/* Suricata 7 reuses a packet's memory without clearing its third VLAN id. After one frame with such
 * an id, no one can foresee in which flow it will put a packet. */
#pragma once

#include "core/util.h"

extern const struct weir_error weir_stale_vlan_reason;

/* For a packet with such an id. Ends the skipping for good, if VLANs tell flows apart. */
void weir_notice_third_vlan(void);
