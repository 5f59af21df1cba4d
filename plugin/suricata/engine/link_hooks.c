// SPDX-License-Identifier: GPL-2.0-only
/* Where the link enters Suricata. */
#include "suricata/engine/compat.h"

#include "core/log.h"
#include "suricata/engine/alerts.h"
#include "suricata/engine/handshake.h"
#include "suricata/engine/loaded_rules.h"
#include "suricata/engine/output.h"
#include "suricata/engine/stats.h"
#include "suricata/link/link.h"
#include "suricata/link/peers.h"
#include "suricata/engine/plugin.h"

#define OUTPUT_NAME "weir-link"

static weir_log_condition on_packet(ThreadVars *thread, void *data, const Packet *packet)
{
    weir_handshake_follow(packet);
    return packet->alerts.cnt > 0;
}

static int on_alerts(ThreadVars *thread, void *data, const Packet *packet)
{
    weir_alerts_pass_on(packet);
    return 0;
}

static TmEcode on_worker(ThreadVars *thread, const void *settings, void **data)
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
    *module = (OutputModule){.name = OUTPUT_NAME,
                             .conf_name = OUTPUT_NAME,
                             .InitFunc = on_outputs_open,
                             .ThreadInit = on_worker,
                             .PacketConditionFunc = on_packet,
                             .PacketLogFunc = on_alerts};
    TAILQ_INSERT_TAIL(&output_modules, module, entries);
    return SCConfSet("outputs." OUTPUT_NAME, OUTPUT_NAME) &&
           SCConfSet("outputs." OUTPUT_NAME "." OUTPUT_NAME ".enabled", "yes");
}

/* The daemon ends before the last stats record, so that this holds its last counters. */
static void on_stats(int last)
{
    if (last)
        weir_link_stop();
    weir_peers_count();
}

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

const char weir_default_config[] = DEFAULT_CONF_FILE;

static void start_daemon(void)
{
    static bool done;
    const struct weir_settings *settings = &weir_plugin.settings;

    if (!done)
        weir_link_start_daemon(settings, settings->config);
    done = true;
}

int weir_link_prepare(void)
{
    return weir_handshake_register();
}

void weir_link_register(void)
{
    const struct weir_settings *settings = &weir_plugin.settings;
    struct weir_error error;

    if (weir_link_open(settings->run_dir, weir_eve_logs("alert"), &error) < 0 &&
        weir_settings_want_daemon(settings))
        weir_log(WEIR_LOG_WARNING, "the daemon gets no alerts and writes its own EVE file: %s",
                 error.text);
    weir_output_register(weir_link_stop);
    weir_stats_register(on_stats);
    if (!add_output() ||
        DetectRegisterThreadCtxGlobalFuncs(OUTPUT_NAME, on_rules, NULL, free_nothing) < 0) {
        weir_log(WEIR_LOG_WARNING, "out of memory: no link to the daemon");
        weir_peers_end();
    }
    /* Only its parent learns how a process ended, so under -D it is started after the fork. */
    if (weir_settings_want_daemon(settings) &&
        (!suricata.daemon || pthread_atfork(NULL, NULL, start_daemon)))
        start_daemon();
}
