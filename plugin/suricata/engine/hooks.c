// SPDX-License-Identifier: GPL-2.0-only
#include "suricata/engine/hooks.h"

#include "core/log.h"
#include "suricata/engine/alerts.h"
#include "suricata/engine/arrival.h"
#include "suricata/engine/causes.h"
#include "suricata/engine/compat.h"
#include "suricata/engine/config.h"
#include "suricata/engine/copy_mode.h"
#include "suricata/engine/eve_output.h"
#include "suricata/engine/flow_storage.h"
#include "suricata/engine/handover.h"
#include "suricata/engine/handshake.h"
#include "suricata/engine/host_lists.h"
#include "suricata/engine/loaded_rules.h"
#include "suricata/engine/nfqueue.h"
#include "suricata/engine/offline.h"
#include "suricata/engine/plugin.h"
#include "suricata/engine/report.h"
#include "suricata/engine/rules.h"
#include "suricata/engine/section.h"
#include "suricata/engine/service.h"
#include "suricata/engine/split.h"
#include "suricata/engine/stale_vlan.h"
#include "suricata/engine/start.h"
#include "suricata/engine/stats.h"
#include "suricata/link/link.h"
#include "suricata/link/peers.h"
#include "suricata/link/thread.h"

#include "unix-manager.h"
#include "util-spm.h"

#define LINK_NAME "weir-link"

static bool wants_offload, wants_link;
static __thread void *worker_data;

/* Suricata's own functions, which ours call. */
static struct {
    TmModule flow_worker, unix_manager;
    SpmTableElmt matcher;
    SigTableElmt sid;
    OutputInitSubFunc open_eve_alerts;
    void (*close_eve_alerts)(OutputCtx *);
    StatsLogger log_eve_stats, log_text_stats;
} wrapped;

/* The offload's hooks. */

/* Fetched at each use: a reload frees the old one as soon as this thread has used the new. */
static DetectEngineThreadCtx *detector(void)
{
    return worker_data ? FlowWorkerGetDetectCtxPtr(worker_data) : NULL;
}

static TmEcode on_packet(ThreadVars *thread, Packet *packet, void *data)
{
    if (WEIR_SURICATA_MAJOR == 7 && packet->vlan_id[2])
        weir_notice_third_vlan();

    bool counts = weir_packet_counts(packet);
    bool bypassed = (packet->flags & PKT_WANTS_FLOW) && weir_before_packet(packet);
    TmEcode result = wrapped.flow_worker.Func(thread, packet, data);

    if (bypassed)
        weir_after_bypassed_packet(packet, detector());
    weir_causes_count(packet, counts);
    return result;
}

static TmEcode on_live_packet(ThreadVars *thread, Packet *packet, void *data)
{
    if (packet->vlan_idx && !weir_plugin.queued)
        weir_notice_hidden_vlan(packet);
    if (!weir_may_be_split(packet))
        return on_packet(thread, packet, data);
    weir_copy_mode_notice(packet);
    weir_split_lock(packet);

    TmEcode result = on_packet(thread, packet, data);

    weir_split_unlock();
    return result;
}

static TmEcode on_captured_packet(ThreadVars *thread, Packet *packet, void *data)
{
    if (!weir_offline_skips(packet))
        return on_packet(thread, packet, data);
    TimeSetByThread(thread->id, packet->ts);
    return TM_ECODE_OK;
}

static void *compile_groups(void *unused)
{
    weir_groups_serve(&weir_plugin.kernel.groups);
    return NULL;
}

/* Counters exist only after the module hooks have run, and threads must follow the fork. */
static void on_first_worker(void)
{
    struct weir_error error;
    pthread_t compiler;

    for (const struct weir_counter *counter = weir_offload_counters; counter->name; counter++)
        StatsRegisterGlobalCounter(counter->name, counter->read);
    if (!weir_plugin.offline && weir_service_start(&error) < 0)
        weir_log(WEIR_LOG_WARNING, "no socket filter will be attached: %s", error.text);
    if (!weir_plugin.offline && EngineModeIsIPS() &&
        weir_thread_start(&compiler, "weir-groups", compile_groups, &error) < 0)
        weir_log(WEIR_LOG_WARNING, "packets will wait while rule groups compile: %s", error.text);
}

static TmEcode on_worker_init(ThreadVars *thread, const void *settings, void **data)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    TmEcode result = wrapped.flow_worker.ThreadInit(thread, settings, data);

    if (result == TM_ECODE_OK)
        worker_data = *data;
    pthread_once(&once, on_first_worker);
    return result;
}

/* A packet logger that never logs. It is the first, so it runs right after detection. */
static weir_log_condition on_detected(ThreadVars *thread, void *data, const Packet *packet)
{
    if (weir_plugin.queued)
        weir_nfqueue_after_packet(packet);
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

/* A new engine asks for this just before it loads the reputation lists. */
static SpmGlobalThreadCtx *on_new_engine(void)
{
    weir_reputation_loads(true);
    return wrapped.matcher.InitGlobalThreadCtx();
}

/* And it reads its rules just after. */
static int on_sid(DetectEngineCtx *engine, Signature *signature, const char *text)
{
    weir_reputation_loads(false);
    return wrapped.sid.Setup(engine, signature, text);
}

static TmEcode on_command_done(void *unused)
{
    weir_notice_cleared_datasets();
    return TM_ECODE_OK;
}

/* The list of tasks does not exist any sooner. */
static TmEcode on_unix_manager_init(ThreadVars *thread, const void *settings, void **data)
{
    if (UnixManagerRegisterBackgroundTask(on_command_done, NULL) != TM_ECODE_OK)
        return TM_ECODE_FAILED;
    return wrapped.unix_manager.ThreadInit(thread, settings, data);
}

static void hook_host_lists(void)
{
    SpmTableElmt *matcher = &spm_table[SinglePatternMatchDefaultMatcher()];

    wrapped.matcher = *matcher;
    matcher->InitGlobalThreadCtx = on_new_engine;
    for (SigTableElmt *keyword = sigmatch_table; !wrapped.sid.Setup; keyword++) {
        if (!keyword->name || strcmp(keyword->name, "sid") != 0)
            continue;
        wrapped.sid = *keyword;
        keyword->Setup = on_sid;
    }
    wrapped.unix_manager = tmm_modules[TMM_UNIXMANAGER];
    tmm_modules[TMM_UNIXMANAGER].ThreadInit = on_unix_manager_init;
}

static int hook_offload(struct weir_error *error)
{
    TmModule *module = &tmm_modules[TMM_FLOWWORKER];

    weir_rules_context_id =
        DetectRegisterThreadCtxGlobalFuncs("weir", weir_rules_acquire, NULL, weir_rules_release);
    if (weir_rules_context_id < 0 ||
        SCOutputRegisterPacketLogger(LOGGER_UNDEFINED, "weir", log_nothing, on_detected, NULL,
                                     WEIR_LOGGER_THREAD_HOOKS(on_logger_init)) < 0 ||
        SCOutputRegisterFlowLogger("weir", on_flow_end, NULL,
                                   WEIR_LOGGER_THREAD_HOOKS(on_logger_init)) < 0)
        return weir_fail(error, ENOMEM, "out of memory");
    wrapped.flow_worker = *module;
    module->Func = weir_plugin.offline ? on_captured_packet : on_live_packet;
    module->ThreadInit = on_worker_init;
    hook_host_lists();
    return 0;
}

static void start_offload(void)
{
    struct weir_error error;
    double began = weir_monotonic_seconds();

    weir_plugin.active = weir_offload_start(&error) == 0 && hook_offload(&error) == 0;
    weir_plugin.load_seconds = weir_monotonic_seconds() - began;
    if (!weir_plugin.active)
        weir_disable_offload(&error, !weir_plugin.offline);
}

/* The link's hooks. */

static weir_log_condition on_inspected(ThreadVars *thread, void *data, const Packet *packet)
{
    weir_handshake_follow(packet);
    return packet->alerts.cnt > 0;
}

static int on_alerts(ThreadVars *thread, void *data, const Packet *packet)
{
    weir_alerts_pass_on(packet);
    return 0;
}

static TmEcode on_link_worker_init(ThreadVars *thread, const void *settings, void **data)
{
    *data = NULL;
    weir_link_start();
    return TM_ECODE_OK;
}

static void on_outputs_closing(OutputCtx *context)
{
    weir_link_stop();
}

static OutputInitResult on_outputs_open(SCConfNode *settings)
{
    static OutputCtx context = {.DeInit = on_outputs_closing};

    weir_alerts_read_home(NULL);
    /* Rules can take minutes to load. But Landlock, which comes next, binds only later threads. */
    if (!weir_setting_is_on("security.landlock.enabled"))
        weir_link_start();
    return (OutputInitResult){.ctx = &context, .ok = true};
}

/* An output of our own, listed last, tells when all others are open. */
static bool add_output(void)
{
    OutputModule *module = SCCalloc(1, sizeof(*module));

    if (!module)
        return false;
    *module = (OutputModule){.name = LINK_NAME,
                             .conf_name = LINK_NAME,
                             .InitFunc = on_outputs_open,
                             .ThreadInit = on_link_worker_init,
                             .PacketConditionFunc = on_inspected,
                             .PacketLogFunc = on_alerts};
    TAILQ_INSERT_TAIL(&output_modules, module, entries);
    return SCConfSet("outputs." LINK_NAME, LINK_NAME) &&
           SCConfSet("outputs." LINK_NAME "." LINK_NAME ".enabled", "yes");
}

/* Suricata closes an EVE output's alert type just before the output itself. */
static void on_eve_alerts_close(OutputCtx *alerts)
{
    weir_link_stop();
    weir_output_close();
    wrapped.close_eve_alerts(alerts);
}

static OutputInitResult on_eve_alerts_open(SCConfNode *settings, OutputCtx *eve)
{
    OutputInitResult result = wrapped.open_eve_alerts(settings, eve);

    if (result.ok && result.ctx && weir_output_add(eve->data)) {
        wrapped.close_eve_alerts = result.ctx->DeInit;
        result.ctx->DeInit = on_eve_alerts_close;
    }
    return result;
}

static int on_stats(StatsLogger log, ThreadVars *thread, void *output, const StatsTable *table)
{
    static const void *first;

    /* The outputs are called in one order, so the first of them begins each interval. */
    first = first ? first : output;
    if (output == first) {
        /* The daemon ends before the last stats record, so that this holds its last counters. */
        if (TmThreadsCheckFlag(thread, THV_KILL))
            weir_link_stop();
        weir_peers_count();
        weir_stats_begin_interval();
    }
    return weir_stats_log(log, thread, output, table);
}

static int on_eve_stats(ThreadVars *thread, void *output, const StatsTable *table)
{
    return on_stats(wrapped.log_eve_stats, thread, output, table);
}

static int on_text_stats(ThreadVars *thread, void *output, const StatsTable *table)
{
    return on_stats(wrapped.log_text_stats, thread, output, table);
}

#define WRAP_OUTPUT(name, member, original, wrapper)                                               \
    do {                                                                                           \
        OutputModule *module = OutputGetModuleByConfName(name);                                    \
        if (module && ((original) = module->member))                                               \
            module->member = wrapper;                                                              \
    } while (0)

/* Each worker calls this as it starts. In a reload, the main thread calls it for each worker before
 * that gets the new rules. */
static void *on_rules(void *unused)
{
    static int token;
    bool reload = DetectEngineReloadIsStart();

    if (reload)
        weir_link_reload(DetectEngineReloadIsStart);
    /* Asking for the engine would then deadlock. */
    if (weir_setting_is_on("multi-detect.enabled"))
        return &token;

    DetectEngineCtx *engine = DetectEngineGetCurrent();

    if (engine) {
        if (reload)
            weir_alerts_read_home(engine);
        weir_loaded_rules_read(engine);
        DetectEngineDeReference(&engine);
    }
    return &token;
}

static void free_nothing(void *token)
{
}

static void start_daemon(void)
{
    static bool done;
    const struct weir_settings *settings = &weir_plugin.settings;

    if (!done)
        weir_link_start_daemon(settings, settings->config);
    done = true;
}

static void hook_link(void)
{
    static const struct weir_link_engine engine = {
        .has_output = weir_output_exists,
        .write_record = weir_output_write,
        .update_counters = weir_stats_update,
        .send_classes = weir_loaded_rules_send_classes,
    };
    const struct weir_settings *settings = &weir_plugin.settings;
    struct weir_error error;

    if (weir_link_open(&engine, settings->run_dir, weir_eve_logs("alert"), &error) < 0 &&
        weir_settings_want_daemon(settings))
        weir_log(WEIR_LOG_WARNING, "the daemon gets no alerts and writes its own EVE file: %s",
                 error.text);
    weir_stats_init();
    WRAP_OUTPUT("eve-log.alert", InitSubFunc, wrapped.open_eve_alerts, on_eve_alerts_open);
    WRAP_OUTPUT("eve-log.stats", StatsLogFunc, wrapped.log_eve_stats, on_eve_stats);
    WRAP_OUTPUT("stats", StatsLogFunc, wrapped.log_text_stats, on_text_stats);
    if (!add_output() ||
        DetectRegisterThreadCtxGlobalFuncs(LINK_NAME, on_rules, NULL, free_nothing) < 0) {
        weir_log(WEIR_LOG_WARNING, "out of memory: no link to the daemon");
        weir_peers_end();
    }
    /* Only its parent learns how a process ended, so under -D it is started after the fork. */
    if (weir_settings_want_daemon(settings) &&
        (!suricata.daemon || pthread_atfork(NULL, NULL, start_daemon)))
        start_daemon();
}

/* The hooks that install the others. */

/* Suricata's modules and devices exist, and it is still root and has not forked. */
static TmEcode on_modules_ready(void)
{
    weir_flow_storage_make_room();
    if (wants_offload)
        start_offload();
    if (wants_link)
        hook_link();
    return TM_ECODE_OK;
}

static TmEcode on_shutdown(void)
{
    weir_service_stop();
    return TM_ECODE_OK;
}

static bool captures_live(int mode)
{
    return mode == RUNMODE_AFP_DEV || mode == RUNMODE_PCAP_DEV || mode == RUNMODE_AFXDP_DEV ||
           mode == RUNMODE_NFQ || mode == RUNMODE_NFLOG || mode == RUNMODE_NETMAP ||
           mode == RUNMODE_DPDK || mode == RUNMODE_PLUGIN || mode == RUNMODE_IPFW;
}

static int prepare_offload(int mode, struct weir_error *error)
{
    int result = weir_offload_check_mode(mode, error);

    if (!result && !weir_flow_storage_add(&weir_handover_storage, "weir", weir_handover_free))
        result = weir_fail(error, ENOMEM, "out of memory");
    wants_offload = !result;
    return result;
}

void weir_register(void)
{
    int mode = SCRunmodeGet();
    struct weir_error error;
    int result = weir_take_settings(&weir_plugin, &error);

    weir_plugin.reason_code = result < 0 ? "settings" : NULL;
    weir_plugin.offline = mode == RUNMODE_PCAP_FILE && weir_plugin.offload.offline;
    weir_plugin.queued = mode == RUNMODE_NFQ;
    /* `weir verify` would else compare Suricata with itself. */
    if (weir_plugin.offline && weir_in_audit())
        weir_plugin.offload.mode = WEIR_MODE_EXACT;
    if (!result && (weir_plugin.offline || captures_live(mode)))
        result = prepare_offload(mode, &error);
    if (result < 0)
        weir_disable_offload(&error, captures_live(mode));
    /* Checking a capture or a configuration must never touch live state. */
    wants_link = captures_live(mode) &&
                 weir_flow_storage_add(&weir_handshake_storage, "weir-handshake", free_nothing);
    /* There is no late hook for plugins, but the flow worker leaves these two unused. */
    tmm_modules[TMM_FLOWWORKER].Init = on_modules_ready;
    tmm_modules[TMM_FLOWWORKER].DeInit = on_shutdown;
}
