// SPDX-License-Identifier: GPL-2.0-only
/* Where the plugin starts, and where the offload enters Suricata. */
#include "suricata/engine/compat.h"

#include "core/log.h"
#include "suricata/engine/handover.h"
#include "suricata/engine/offline.h"
#include "suricata/engine/rules.h"
#include "suricata/engine/plugin.h"

#include <dlfcn.h>
#include <link.h>

static bool wants_offload, wants_link;
static TmModule flow_worker; /* as it was before we wrapped it */
static __thread void *worker_data;

/* Fetched at each use: a reload frees the old one as soon as this thread has used the new. */
static DetectEngineThreadCtx *detector(void)
{
    return worker_data ? FlowWorkerGetDetectCtxPtr(worker_data) : NULL;
}

static TmEcode on_packet(ThreadVars *thread, Packet *packet, void *data)
{
    bool bypassed = (packet->flags & PKT_WANTS_FLOW) && weir_before_packet(packet);
    TmEcode result = flow_worker.Func(thread, packet, data);

    if (bypassed)
        weir_after_bypassed_packet(packet, detector());
    return result;
}

static TmEcode on_captured_packet(ThreadVars *thread, Packet *packet, void *data)
{
    if (!weir_offline_skips(packet))
        return on_packet(thread, packet, data);
    TimeSetByThread(thread->id, packet->ts);
    return TM_ECODE_OK;
}

/* Counters exist only after the module hooks have run, and threads must follow the fork. */
static void on_first_worker(void)
{
    struct weir_error error;

    weir_register_counters();
    if (!weir_plugin.offline && weir_service_start(&error) < 0)
        weir_log(WEIR_LOG_WARNING, "no socket filter will be attached: %s", error.text);
}

static TmEcode on_worker_init(ThreadVars *thread, const void *settings, void **data)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    TmEcode result = flow_worker.ThreadInit(thread, settings, data);

    if (result == TM_ECODE_OK)
        worker_data = *data;
    pthread_once(&once, on_first_worker);
    return result;
}

/* A packet logger that never logs. It is the first, so it runs right after detection. */
static weir_log_condition on_detected(ThreadVars *thread, void *data, const Packet *packet)
{
    if (packet->flow && packet->pkt_src == PKT_SRC_FFR)
        weir_end_flow(packet->flow);
    else if (packet->flow && !PKT_IS_PSEUDOPKT(packet) && !weir_in_packet_mode())
        weir_after_packet((Packet *)packet, detector());
    return false;
}

static int log_nothing(ThreadVars *thread, void *data, const Packet *packet)
{
    return 0;
}

static int on_flow_end(ThreadVars *thread, void *data, Flow *flow)
{
    weir_end_flow(flow);
    return 0;
}

/* Suricata pairs loggers with their thread data by position, so each must have some. */
static TmEcode on_logger_init(ThreadVars *thread, const void *settings, void **data)
{
    *data = NULL;
    return TM_ECODE_OK;
}

static int install_hooks(struct weir_error *error)
{
    TmModule *module = &tmm_modules[TMM_FLOWWORKER];

    if (SCOutputRegisterPacketLogger(LOGGER_UNDEFINED, "weir", log_nothing, on_detected, NULL,
                                     WEIR_LOGGER_THREAD_HOOKS(on_logger_init)) < 0 ||
        SCOutputRegisterFlowLogger("weir", on_flow_end, NULL,
                                   WEIR_LOGGER_THREAD_HOOKS(on_logger_init)) < 0 ||
        weir_rules_register() < 0)
        return weir_fail(error, ENOMEM, "out of memory");
    flow_worker = *module;
    module->Func = weir_plugin.offline ? on_captured_packet : on_packet;
    module->ThreadInit = on_worker_init;
    return 0;
}

static int attach(struct weir_error *error)
{
    struct weir_ports *ports = &weir_plugin.ports;
    int result = weir_list_ports(&weir_plugin, error);

    if (result < 0)
        return result;
    if (!weir_ports_attach(ports, &weir_plugin.kernel))
        return weir_fail(error, ENODEV, "%s: %s", ports->items[0].name,
                         ports->items[0].reason.text);
    for (size_t i = 0; i < ports->count; i++) {
        const struct weir_port *port = &ports->items[i];

        if (port->attach == WEIR_ATTACH_NONE)
            weir_log(WEIR_LOG_WARNING, "offload is off on %s: %s", port->name, port->reason.text);
        else
            weir_log(WEIR_LOG_NOTICE, "offload is on for %s (%s)%s", port->name,
                     weir_attach_name(port->attach),
                     weir_in_audit() ? ", as an audit that skips nothing" : "");
    }
    weir_service_listen();
    return 0;
}

static int start(struct weir_error *error)
{
    __typeof__(&weir_kernel_load) load =
        weir_in_audit() ? weir_kernel_load_audit : weir_kernel_load;
    int result = weir_check_engine(error);

    if (!result)
        result = load(&weir_plugin.kernel, weir_plugin.offload.max_flows, error);
    if (result < 0)
        return result;
    weir_plugin.kernel.control->vlan_mask = g_vlan_mask & 0xfff;
    weir_plugin.kernel.control->packet_mode = weir_in_packet_mode();
    result = weir_plugin.offline ? weir_offline_start(error) : attach(error);
    if (result < 0) {
        weir_kernel_unload(&weir_plugin.kernel);
        return result;
    }
    return install_hooks(error);
}

static void start_offload(void)
{
    struct weir_error error;
    double began = weir_monotonic_seconds();

    weir_plugin.active = start(&error) == 0;
    weir_plugin.load_seconds = weir_monotonic_seconds() - began;
    if (!weir_plugin.active)
        weir_stand_aside(&error, !weir_plugin.offline);
}

/* Suricata's modules and devices exist, and it is still root and has not forked. */
static TmEcode on_modules_ready(void)
{
    if (wants_offload)
        start_offload();
    if (wants_link)
        weir_link_register();
    return TM_ECODE_OK;
}

static TmEcode on_shutdown(void)
{
    weir_service_stop();
    return TM_ECODE_OK;
}

static bool has_size(const void *symbol, size_t size)
{
    const ElfW(Sym) *entry = NULL;
    Dl_info info;

    return symbol && dladdr1(symbol, &info, (void **)&entry, RTLD_DL_SYMENT) && entry &&
           entry->st_size == size;
}

int weir_check_layout(struct weir_error *error)
{
    /* Each of these comes with a build option that changes structures. */
    static const char *const marks[] = {"SCProfilingInit", "SCProfilingRulesGlobalInit",
                                        "UtRegisterTest"};
    bool same = has_size(tmm_modules, sizeof(tmm_modules)) &&
                has_size(&stream_config, sizeof(stream_config)) &&
                has_size(&flow_config, sizeof(flow_config)) &&
                has_size(&suricata, sizeof(suricata));

#if !defined(PROFILING) && !defined(PROFILE_RULES) && !defined(UNITTESTS)
    for (size_t i = 0; i < WEIR_COUNT(marks); i++)
        same &= !dlsym(RTLD_DEFAULT, marks[i]);
#else
    (void)marks;
#endif
    if (!same)
        return weir_fail(error, EINVAL,
                         "this Suricata was configured unlike the one weir.so was built for; "
                         "run weir-rebuild --source DIR, or in a checkout make SURICATA_SRC=DIR");
    return 0;
}

static bool captures_live(int mode)
{
    return mode == RUNMODE_AFP_DEV || mode == RUNMODE_PCAP_DEV || mode == RUNMODE_AFXDP_DEV ||
           mode == RUNMODE_NFQ || mode == RUNMODE_NFLOG || mode == RUNMODE_NETMAP ||
           mode == RUNMODE_DPDK || mode == RUNMODE_PLUGIN || mode == RUNMODE_IPFW;
}

static int prepare(int mode, struct weir_error *error)
{
    if (weir_plugin.offload.mode == WEIR_MODE_OFF)
        return weir_fail(error, EINVAL, "weir.offload.mode is off");
    /* Under NFQUEUE, advice to capture in another way would end all blocking. */
    if (mode != RUNMODE_AFP_DEV && !weir_plugin.offline)
        return weir_fail(error, EINVAL, "%s",
                         EngineModeIsIPS() ? "in IPS mode a skipped packet would not be forwarded"
                                           : "it needs AF_PACKET capture");
    if (weir_handover_register() < 0)
        return weir_fail(error, ENOMEM, "out of memory");
    wants_offload = true;
    return 0;
}

void weir_register(void)
{
    int mode = SCRunmodeGet();
    struct weir_error error;
    int result = weir_take_settings(&weir_plugin, &error);

    weir_plugin.offline = mode == RUNMODE_PCAP_FILE && weir_plugin.offload.offline;
    /* `weir verify` would else compare Suricata with itself. */
    if (weir_plugin.offline && weir_in_audit())
        weir_plugin.offload.mode = WEIR_MODE_EXACT;
    if (!result && (weir_plugin.offline || captures_live(mode)))
        result = prepare(mode, &error);
    if (result < 0)
        weir_stand_aside(&error, captures_live(mode));
    /* Checking a capture or a configuration must never touch live state. */
    wants_link = captures_live(mode) && weir_link_prepare() == 0;
    /* There is no late hook for plugins, but the flow worker leaves these two unused. */
    tmm_modules[TMM_FLOWWORKER].Init = on_modules_ready;
    tmm_modules[TMM_FLOWWORKER].DeInit = on_shutdown;
}
