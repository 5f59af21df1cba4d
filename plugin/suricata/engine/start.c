// SPDX-License-Identifier: GPL-2.0-only
#include "suricata/engine/start.h"

#include "core/log.h"
#include "suricata/engine/causes.h"
#include "suricata/engine/compat.h"
#include "suricata/engine/config.h"
#include "suricata/engine/nfqueue.h"
#include "suricata/engine/offline.h"
#include "suricata/engine/plugin.h"
#include "suricata/engine/service.h"

int weir_offload_check_mode(int mode, struct weir_error *error)
{
    if (weir_plugin.offload.mode == WEIR_MODE_OFF)
        return weir_refuse(error, "mode-off", "weir.offload.mode is off");
    /* In IPS mode, advice to capture in another way would end all blocking. */
    if (EngineModeIsIPS())
        return weir_check_inline(error);
    if (mode != RUNMODE_AFP_DEV && !weir_plugin.offline)
        return weir_refuse(error, "capture-method", "it needs AF_PACKET capture");
    return 0;
}

static int attach_interfaces(struct weir_error *error)
{
    struct weir_capture_interfaces *interfaces = &weir_plugin.interfaces;
    int result = weir_list_interfaces(&weir_plugin, error);

    if (result < 0)
        return result;
    weir_plugin.kernel.control->spanning = !g_livedev_mask && interfaces->count > 1;
    weir_plugin.kernel.control->split =
        weir_plugin.kernel.control->spanning || weir_plugin.kernel.copy_fd >= 0;

    const struct weir_capture_interface *failed =
        weir_interfaces_attach(interfaces, &weir_plugin.kernel);

    if (!failed)
        return 0;
    weir_plugin.reason_code = failed->reason_code;
    return weir_fail(error, ENODEV, "%s: %s", failed->name, failed->reason.text);
}

static int attach(struct weir_error *error)
{
    const struct weir_capture_interfaces *interfaces = &weir_plugin.interfaces;
    int result = weir_plugin.queued ? weir_nfqueue_attach(error) : attach_interfaces(error);

    if (result < 0)
        return result;
    for (size_t i = 0; i < interfaces->count; i++) {
        const struct weir_capture_interface *interface = &interfaces->items[i];

        if (interface->attach == WEIR_ATTACH_NONE)
            weir_log(WEIR_LOG_WARNING, "offload is off on %s: %s", interface->name,
                     interface->reason.text);
        else
            weir_log(WEIR_LOG_NOTICE, "offload is on for %s (%s)%s", interface->name,
                     weir_attach_name(interface->attach),
                     weir_in_audit() ? ", as an audit that skips nothing" : "");
    }
    weir_service_listen();
    return 0;
}

int weir_offload_start(struct weir_error *error)
{
    const struct weir_kernel_options options = {
        .max_flows = weir_plugin.offload.max_flows,
        .audit = weir_in_audit(),
        .copies = weir_plugin.offload.is_inline && !weir_plugin.offline && !weir_plugin.queued &&
                  weir_has_copy_mode(),
        .queues = weir_plugin.queued ? LiveGetDeviceCount() : 0,
        .without_xdp = !weir_plugin.offline && !weir_plugin.offload.mirror.count,
        .without_sockets = weir_plugin.offline,
    };
    int result = weir_check_engine(error);

    if (!result)
        result = weir_kernel_load_with(&weir_plugin.kernel, options, error);
    if (result < 0)
        return result;
    weir_plugin.kernel.control->vlan_mask = g_vlan_mask & 0xfff;
    weir_plugin.kernel.control->packet_mode = weir_in_packet_mode();
    weir_plugin.kernel.control->delivers = EngineModeIsIPS() || options.copies;
    weir_causes_read_settings();
    for (size_t area = 0; area < weir_plugin.kernel.work_areas; area++)
        weir_plugin.kernel.work[area].every_rule = weir_plugin.offload.explain;
    result = weir_plugin.offline ? weir_offline_start(error) : attach(error);
    if (result < 0)
        weir_kernel_unload(&weir_plugin.kernel);
    return result;
}
