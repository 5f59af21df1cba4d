// SPDX-License-Identifier: GPL-2.0-only
#include "suricata/engine/decoders.h"

#include "suricata/engine/offline.h"
#include "suricata/engine/pcap_log.h"
#include "suricata/engine/plugin.h"

#include "decode-geneve.h"
#include "decode-vxlan.h"

/* More than Suricata counts in the deepest packet that the kernel skips. */
#define DECODED_LAYERS 14

void weir_describe_decoders(struct weir_decoders *decoders)
{
    size_t vxlan = 0, geneve = 0;

    /* pcap-log writes the outer packet by rules of its own. Offline, only one thread gives the
     * kernel the packets in their order. */
    if (EngineModeIsIPS() || weir_in_packet_mode() || weir_plugin.kernel.control->split ||
        decoder_max_layers < DECODED_LAYERS || weir_pcap_log_is_on() ||
        (weir_plugin.offline && !weir_runs_single()))
        return;
    for (uint32_t port = 0; port <= UINT16_MAX; port++) {
        bool is_vxlan = WEIR_VXLAN_PORT(port), is_geneve = DecodeGeneveEnabledForPort(port, port);

        if ((is_vxlan && vxlan == WEIR_DECODER_PORTS) ||
            (is_geneve && geneve == WEIR_DECODER_PORTS))
            return;
        if (is_vxlan)
            decoders->vxlan[vxlan++] = port + 1;
        if (is_geneve)
            decoders->geneve[geneve++] = port + 1;
        decoders->port_bits |= (uint64_t)(is_vxlan || is_geneve) << port % 64;
    }
    decoders->depth = WEIR_TRACKS_DEPTH;
    decoders->enabled = true;
}
