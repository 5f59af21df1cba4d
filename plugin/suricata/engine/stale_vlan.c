// SPDX-License-Identifier: GPL-2.0-only
#include "suricata/engine/stale_vlan.h"

#include "core/log.h"
#include "suricata/engine/plugin.h"

const struct weir_error weir_stale_vlan_reason = {
    "a frame had three VLAN tags, after which Suricata 7 mixes up flows and can miss alerts; use "
    "Suricata 8, or vlan.use-for-tracking: false"};

void weir_notice_third_vlan(void)
{
    struct weir_control *control = weir_plugin.kernel.control;

    if (!control->vlan_mask || weir_in_packet_mode() || WEIR_READ(weir_plugin.stale_vlan) ||
        __atomic_exchange_n(&weir_plugin.stale_vlan, true, __ATOMIC_SEQ_CST))
        return;
    /* Holds every flow, and the flag keeps each from being armed again. */
    __sync_fetch_and_add(&control->unparsed, 1);
    weir_log(WEIR_LOG_WARNING, "offload is off: %s", weir_stale_vlan_reason.text);
}
