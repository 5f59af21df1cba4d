// SPDX-License-Identifier: GPL-2.0-only
#include "suricata/engine/compat.h"

#include "core/log.h"
#include "suricata/engine/config.h"
#include "suricata/engine/pcap_log.h"
#include "suricata/offload/classic.h"
#include "suricata/offload/mirror.h"

#include "source-af-packet.h"
#include "util-bpf.h"
#include "util-ioctl.h"

static bool is_enabled(const SCConfNode *node, bool by_default)
{
    const char *value = node ? SCConfNodeLookupChildValue(node, "enabled") : NULL;

    return value ? SCConfValIsTrue(value) : by_default;
}

static bool has_subtype(const SCConfNode *type, const char *name)
{
    const SCConfNode *subtypes = type ? SCConfNodeLookupChild(type, "types") : NULL;
    const char *value = subtypes ? SCConfNodeLookupChildValue(subtypes, name) : NULL;

    return value && SCConfValIsTrue(value);
}

/* The subtype may be NULL. */
static bool logs_type(const SCConfNode *eve, const char *name, const char *subtype)
{
    const SCConfNode *types = SCConfNodeLookupChild(eve, "types"), *type;

    if (!types)
        return false;
    TAILQ_FOREACH (type, &types->head, next) {
        const SCConfNode *settings = SCConfNodeLookupChild(type, name);

        if (type->val && !strcmp(type->val, name) && is_enabled(settings, true) &&
            (!subtype || has_subtype(settings, subtype)))
            return true;
    }
    return false;
}

static bool some_eve_logs(const char *type, const char *subtype)
{
    const SCConfNode *outputs = SCConfGetNode("outputs"), *output;

    if (!outputs)
        return false;
    TAILQ_FOREACH (output, &outputs->head, next) {
        const SCConfNode *eve = SCConfNodeLookupChild(output, "eve-log");

        if (is_enabled(eve, false) && logs_type(eve, type, subtype))
            return true;
    }
    return false;
}

bool weir_eve_logs(const char *type)
{
    return some_eve_logs(type, NULL);
}

bool weir_eve_logs_stream_events(void)
{
    return some_eve_logs("anomaly", "stream");
}

static int check_outputs(struct weir_error *error)
{
    const SCConfNode *outputs = SCConfGetNode("outputs"), *output;

    if (!outputs)
        return weir_fail(error, EINVAL, "suricata.yaml has no outputs");
    TAILQ_FOREACH (output, &outputs->head, next) {
        const char *name = output->val;
        const SCConfNode *node = name ? SCConfNodeLookupChild(output, name) : NULL;

        if (!node || !is_enabled(node, false))
            continue;
        if (!strcmp(name, "pcap-log") && !weir_pcap_log_read(node))
            return weir_refuse(error, name,
                               "the pcap-log output needs every packet, unless it has conditional "
                               "or use-stream-depth");
        if (!strcmp(name, "pcap-log") && weir_in_packet_mode())
            return weir_refuse(error, name,
                               "in packet mode the pcap-log output would lack packets");
        if (!strcmp(name, "tcp-data") || !strcmp(name, "lua"))
            return weir_refuse(error, name, "the %s output needs every packet", name);
        if (!strcmp(name, "eve-log") && logs_type(node, "stream", NULL))
            return weir_fail(error, EINVAL, "the stream type of eve-log needs every packet");
    }
    return 0;
}

bool weir_setting_is_on(const char *name)
{
    const char *value = NULL;

    return SCConfGet(name, &value) == 1 && value && SCConfValIsTrue(value);
}

/* Keywords that another plugin adds count as "may match", but nDPI also reads each packet. */
static bool has_ndpi(void)
{
    const SCConfNode *plugins = SCConfGetNode("plugins"), *plugin;

    TAILQ_FOREACH (plugin, &plugins->head, next) {
        if (plugin->val && strstr(plugin->val, "ndpi.so"))
            return true;
    }
    return false;
}

int weir_check_inline(struct weir_error *error)
{
    bool ips = EngineModeIsIPS(), wanted = weir_plugin.offload.is_inline;

    if (EngineModeIsFirewall())
        return weir_refuse(error, "ips-mode", "firewall mode needs every packet");
    if (ips && !weir_plugin.queued && !weir_plugin.offline && SCRunmodeGet() != RUNMODE_AFP_DEV)
        return weir_refuse(error, "ips-mode",
                           "in IPS mode a skipped packet would not be forwarded, except over "
                           "NFQUEUE and AF_PACKET");
    if (ips && weir_in_packet_mode())
        return weir_refuse(error, "ips-mode",
                           "in IPS mode, packet mode would deliver what Suricata drops");
    if (weir_plugin.queued && LiveGetDeviceCount() > WEIR_IFACES)
        return weir_refuse(error, "ips-mode", "Suricata reads %d queues, and the limit is %d",
                           LiveGetDeviceCount(), WEIR_IFACES);
    if (ips && !wanted)
        return weir_refuse(error, "ips-mode", "in IPS mode it needs weir.offload.inline: yes");
    if (!ips && weir_setting_is_on("stream.inline") && !wanted)
        return weir_refuse(error, "stream-inline", "stream.inline is on");
    return 0;
}

int weir_check_engine(struct weir_error *error)
{
    int result = weir_check_inline(error);

    if (result < 0)
        return result;
    if (weir_setting_is_on("multi-detect.enabled"))
        return weir_refuse(error, "multi-detect", "multi-tenancy (multi-detect) is on");
    if (g_detect_disabled)
        return weir_fail(error, EINVAL, "detection is disabled");
    if (FlowRateStorageEnabled())
        return weir_fail(error, EINVAL, "flow.rate-tracking needs every packet");
    if (has_ndpi())
        return weir_fail(error, EINVAL, "the nDPI plugin needs every packet");
    return check_outputs(error);
}

static const char *interface_setting(const char *interface, const char *name)
{
    SCConfNode *all = SCConfGetNode("af-packet");
    SCConfNode *own = all ? ConfFindDeviceConfig(all, interface) : NULL;
    SCConfNode *defaults = all ? ConfFindDeviceConfig(all, "default") : NULL;
    const char *value = NULL;

    if (own || defaults)
        SCConfGetChildValueWithDefault(own ? own : defaults, defaults, name, &value);
    return value && *value ? value : NULL;
}

/* Compiles it as Suricata will, so that weir never says "on" of a filter that it then finds it
 * cannot run. Suricata itself reports one that does not compile. */
static void check_filter(struct weir_capture_interface *interface, const char *text)
{
    struct bpf_program filter;
    char ignored[PCAP_ERRBUF_SIZE];

    if (SCBPFCompile(UINT16_MAX, LINKTYPE_ETHERNET, &filter, text, 1, 0, ignored, sizeof(ignored)))
        return;
    weir_classic_check((const void *)filter.bf_insns, filter.bf_len, &interface->reason);
    SCBPFFree(&filter);
}

/* Some drivers refuse XDP while LRO is on. Suricata would turn it off only after weir has
 * attached; it does so once, and undoes that at its end. */
static void disable_offloading(const char *name)
{
    struct weir_error ignored;

    if (!LiveGetOffload() || AFPGetLinkType(name) != LINKTYPE_ETHERNET)
        return;
    DisableIfaceOffloading(LiveGetDevice(name), 0, 1);
    if (weir_mirror_check(if_nametoindex(name), &ignored) == -EMEDIUMTYPE)
        weir_mirror_keep_tags(name);
}

/* The copy-mode of an interface from which Suricata forwards, or NULL. */
static const char *copy_mode_of(const char *name)
{
    const char *mode = interface_setting(name, "copy-mode");

    return mode && (!strcmp(mode, "ips") || !strcmp(mode, "tap")) &&
                   interface_setting(name, "copy-iface")
               ? mode
               : NULL;
}

static bool has_one_ring(const char *name)
{
    const char *threads = interface_setting(name, "threads");

    return threads && !strcmp(threads, "1");
}

/* Suricata takes cluster_rollover for cluster_flow. */
static bool hashes_flows(const char *type)
{
    return !type || !strcmp(type, "cluster_flow") || !strcmp(type, "cluster_rollover");
}

/* The kernel then gives the socket a packet that tc never sees. */
static bool kernel_defragments(const char *name)
{
    const char *type = interface_setting(name, "cluster-type");
    const char *defrag = interface_setting(name, "defrag");

    if (has_one_ring(name) || !hashes_flows(type))
        return false;
    return defrag ? SCConfValIsTrue(defrag) : WEIR_SURICATA_MAJOR == 7 && !type;
}

static void describe_copying(struct weir_capture_interface *interface, const char *mode)
{
    const char *name = interface->name, *target = interface_setting(name, "copy-iface");
    const char *back = copy_mode_of(target) ? interface_setting(target, "copy-iface") : NULL;

    if (weir_in_packet_mode())
        weir_fail(&interface->reason, EINVAL, "packet mode cannot forward for copy-mode %s", mode);
    else if (!weir_plugin.offload.is_inline)
        weir_fail(&interface->reason, EINVAL, "with copy-mode %s it needs weir.offload.inline: yes",
                  mode);
    else if (!LiveGetDevice(target) || !back || strcmp(back, name) != 0)
        weir_fail(&interface->reason, EINVAL, "its copy-iface %s does not copy back to it", target);
    else if (kernel_defragments(name))
        weir_fail(&interface->reason, EINVAL,
                  "with copy-mode %s and several threads it needs defrag: no", mode);
    else
        snprintf(interface->copy_to, sizeof(interface->copy_to), "%s", target);
    if (!interface->copy_to[0])
        interface->reason_code = "copy-mode";
}

static void describe_rings(struct weir_capture_interface *interface)
{
    const char *type = interface_setting(interface->name, "cluster-type");

    if (hashes_flows(type) || has_one_ring(interface->name) || weir_in_packet_mode())
        return;
    if (!strcmp(type, "cluster_round_robin") || !strcmp(type, "cluster_random"))
        weir_fail(&interface->reason, EINVAL,
                  "%s gives a flow's packets to all threads; use cluster_flow", type);
    else
        weir_plugin.steered = true;
}

static void describe_interface(struct weir_capture_interface *interface,
                               const struct weir_names *mirrors)
{
    static const char *const own_programs[] = {"xdp-filter-file", "ebpf-filter-file"};
    const char *copy_mode = copy_mode_of(interface->name), *filter = NULL;

    if (SCConfGet("bpf-filter", &filter) != 1 || !filter)
        filter = interface_setting(interface->name, "bpf-filter");
    interface->has_filter = filter && *filter;
    interface->mirror = weir_names_has(mirrors, interface->name);

    if (interface->has_filter)
        check_filter(interface, filter);
    describe_rings(interface);
    if (copy_mode)
        describe_copying(interface, copy_mode);
    for (size_t i = 0; i < WEIR_COUNT(own_programs); i++) {
        if (interface_setting(interface->name, own_programs[i])) {
            interface->reason_code = "own-program";
            weir_fail(&interface->reason, EINVAL, "its %s takes the place of weir's program",
                      own_programs[i]);
        }
    }
}

bool weir_has_copy_mode(void)
{
    for (int i = 0; i < LiveGetDeviceCount(); i++) {
        if (copy_mode_of(LiveGetDeviceName(i)))
            return true;
    }
    return false;
}

int weir_list_interfaces(struct weir_plugin *plugin, struct weir_error *error)
{
    const struct weir_names *mirrors = &plugin->offload.mirror;
    int count = LiveGetDeviceCount();

    if (count > WEIR_IFACES)
        return weir_fail(error, E2BIG, "Suricata captures on %d interfaces, and the limit is %d",
                         count, WEIR_IFACES);
    for (int i = 0; i < count; i++) {
        struct weir_capture_interface *interface =
            &plugin->interfaces.items[plugin->interfaces.count++];

        plugin->devices[i] = LiveGetDevice(LiveGetDeviceName(i));
        snprintf(interface->name, sizeof(interface->name), "%s", LiveGetDeviceName(i));
        describe_interface(interface, mirrors);
        if (interface->mirror && !interface->copy_to[0])
            disable_offloading(interface->name);
    }
    for (size_t i = 0; i < mirrors->count; i++) {
        if (!LiveGetDevice(mirrors->items[i]))
            weir_log(WEIR_LOG_WARNING,
                     "%s is listed as mirror, but Suricata does not capture on it",
                     mirrors->items[i]);
    }
    return 0;
}
