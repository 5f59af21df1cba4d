// SPDX-License-Identifier: GPL-2.0-only
#include "suricata/engine/report.h"

#include "core/log.h"
#include "core/status.h"
#include "core/text.h"
#include "suricata/engine/audit.h"
#include "suricata/engine/loaded_rules.h"
#include "suricata/engine/plugin.h"
#include "suricata/engine/stale_vlan.h"
#include "suricata/engine/tally.h"

#include <time.h>

#define COSTLIEST_RULES 10
#define COUNTER_PREFIX "weir.offload."

static struct weir_counters kernel_counters(void)
{
    struct weir_counters sum;

    weir_kernel_count(&weir_plugin.kernel, &sum);
    return sum;
}

/* The kernel counts alike whether it skips or only would. */
static struct weir_counters counters_if(bool audit)
{
    return audit == weir_in_audit() ? kernel_counters() : (struct weir_counters){0};
}

static uint64_t all_skipped(struct weir_counters counters)
{
    uint64_t sum = 0;

    for (int reason = 0; reason < WEIR_REASONS; reason++)
        sum += counters.skipped[reason];
    return sum;
}

#define EACH_CAUSE(X, traffic)                                                                     \
    X(kept_start, (traffic).kept[WEIR_CAUSE_START])                                                \
    X(kept_parsed, (traffic).kept[WEIR_CAUSE_PARSED])                                              \
    X(kept_loss, (traffic).kept[WEIR_CAUSE_LOSS])                                                  \
    X(kept_rule, (traffic).kept[WEIR_CAUSE_RULE])                                                  \
    X(kept_setting, (traffic).kept[WEIR_CAUSE_SETTING])                                            \
    X(kept_paused, (traffic).kept[WEIR_CAUSE_PAUSED])                                              \
    X(kept_other, (traffic).kept[WEIR_CAUSE_OTHER])

#define EACH_COUNTER(X)                                                                            \
    X(seen_packets, weir_traffic_in_all().seen)                                                    \
    EACH_CAUSE(X, weir_traffic_in_all())                                                           \
    X(skipped_packets, all_skipped(counters_if(false)))                                            \
    X(skipped_bytes, counters_if(false).skipped_bytes)                                             \
    X(skipped_depth, counters_if(false).skipped[WEIR_REASON_DEPTH])                                \
    X(skipped_encrypted_depth, counters_if(false).skipped[WEIR_REASON_ENCRYPTED_DEPTH])            \
    X(skipped_encrypted, counters_if(false).skipped[WEIR_REASON_ENCRYPTED])                        \
    X(skipped_acks, counters_if(false).skipped[WEIR_REASON_ACKS])                                  \
    X(skipped_udp, counters_if(false).skipped[WEIR_REASON_UDP])                                    \
    X(skipped_quic, counters_if(false).skipped[WEIR_REASON_QUIC])                                  \
    X(skipped_bypassed, counters_if(false).skipped[WEIR_REASON_BYPASSED])                          \
    X(skipped_no_session, counters_if(false).skipped[WEIR_REASON_NO_SESSION])                      \
    X(skipped_no_hit, counters_if(false).skipped[WEIR_REASON_NO_HIT])                              \
    X(would_skip_packets, all_skipped(counters_if(true)))                                          \
    X(would_skip_bytes, counters_if(true).skipped_bytes)                                           \
    X(would_lose_alerts, weir_plugin.counts.would_lose)                                            \
    X(passed_packets, kernel_counters().passed)                                                    \
    X(scanned_packets, kernel_counters().scanned)                                                  \
    X(hits, kernel_counters().hits)                                                                \
    X(repairs, weir_plugin.counts.repairs)                                                         \
    X(flows, weir_plugin.kernel.max_flows - weir_plugin.kernel.free_count)                         \
    X(flows_handed_over, weir_plugin.counts.handed_over)                                           \
    X(flows_given_up, weir_plugin.counts.given_up)                                                 \
    X(map_full, weir_plugin.counts.no_room)                                                        \
    X(groups, weir_plugin.kernel.groups.count)                                                     \
    X(group_bytes, weir_plugin.kernel.groups.space.used)

/* Suricata calls a counter's function without an argument, so each needs its own. */
#define DEFINE_READER(name, value)                                                                 \
    static uint64_t read_##name(void)                                                              \
    {                                                                                              \
        return value;                                                                              \
    }
EACH_COUNTER(DEFINE_READER)

#define LIST_READER(name, value) {COUNTER_PREFIX #name, read_##name},
const struct weir_counter weir_offload_counters[] = {EACH_COUNTER(LIST_READER){0}};

static const char *code_of(const struct weir_error *reason, const char *code)
{
    return !*reason->text ? NULL : code ?: "other";
}

static json_t *describe_traffic(struct weir_traffic traffic)
{
    json_t *values = json_object();

#define ADD_VALUE(name, value)                                                                     \
    json_object_set_new(values, #name, json_integer((json_int_t)(value)));
    ADD_VALUE(seen_packets, traffic.seen)
    ADD_VALUE(skipped_packets, weir_in_audit() ? 0 : traffic.skipped)
    ADD_VALUE(would_skip_packets, weir_in_audit() ? traffic.skipped : 0)
    EACH_CAUSE(ADD_VALUE, traffic)
    return values;
}

/* What holds only for now comes before what was found at the start. */
static const struct weir_error *reason_of(size_t index, const char **code)
{
    static const struct weir_error blocked = {
        "nothing is skipped, since another program takes or alters its packets before weir's tc "
        "program: a tc filter, or a second capture with an eBPF filter"};
    static const struct weir_error closed = {
        "Suricata has no socket on it: the link is down, or its log says why"};
    const struct weir_capture_interface *interface = &weir_plugin.interfaces.items[index];

    *code = interface->reason_code;
    if (interface->is_closed && weir_plugin.interfaces.settled) {
        *code = WEIR_NO_SOCKET;
        return &closed;
    }
    return interface->attach == WEIR_ATTACH_SOCKET &&
                   WEIR_READ(weir_plugin.kernel.control->ifaces[index].copy_blocked)
               ? &blocked
               : &interface->reason;
}

static json_t *describe_interfaces(void)
{
    json_t *interfaces = json_array();

    for (size_t i = 0; i < weir_plugin.interfaces.count; i++) {
        const struct weir_capture_interface *interface = &weir_plugin.interfaces.items[i];
        const char *code;
        const struct weir_error *reason = reason_of(i, &code);

        json_array_append_new(interfaces, json_pack("{s:o, s:s, s:I, s:o, s:s?}", "name",
                                                    weir_json_text(interface->name), "attach",
                                                    weir_attach_name(interface->attach), "sockets",
                                                    (json_int_t)interface->sockets, "reason",
                                                    weir_json_text(reason->text), "reason_code",
                                                    code_of(reason, code)));
        json_object_set_new(json_array_get(interfaces, i), "counters",
                            describe_traffic(weir_traffic_on(i)));
    }
    return interfaces;
}

static json_t *describe_counters(void)
{
    json_t *values = json_object();

    for (const struct weir_counter *counter = weir_offload_counters; counter->name; counter++)
        json_object_set_new(values, counter->name + strlen(COUNTER_PREFIX),
                            json_integer((json_int_t)counter->read()));
    return values;
}

static json_t *describe_costliest(void)
{
    struct weir_rule_hits top[COSTLIEST_RULES];
    size_t count = weir_groups_costliest(&weir_plugin.kernel.groups, top, COSTLIEST_RULES);
    json_t *rules = json_array();

    for (size_t i = 0; i < count; i++)
        json_array_append_new(rules, json_pack("{s:I, s:I}", "sid", (json_int_t)top[i].sid, "hits",
                                               (json_int_t)top[i].hits));
    return rules;
}

static json_t *describe_seconds(void)
{
    return json_pack(
        "{s:f, s:f, s:f, s:f, s:f}", "loading", weir_plugin.load_seconds, "reading",
        weir_plugin.read_seconds, "compiling", weir_plugin.kernel.groups.compile_seconds, "cpu",
        (double)clock() / CLOCKS_PER_SEC, "bpf", weir_kernel_run_seconds(&weir_plugin.kernel));
}

/* Lines for `weir status`. */
static json_t *summarize(void)
{
    json_auto_t *losses = weir_audit_describe();
    json_t *lines = json_array(), *loss;
    struct weir_counters would = counters_if(true);
    size_t i;

    if (weir_is_paused())
        json_array_append_new(lines, json_string("paused    until `weir offload resume`"));
    if (weir_in_audit())
        json_array_append_new(
            lines, json_sprintf("audit     would have skipped %" PRIu64 " packets, %.1f MB, and "
                                "lost %" PRIu64 " alerts",
                                all_skipped(would), (double)would.skipped_bytes / 1e6,
                                weir_plugin.counts.would_lose));
    json_array_foreach (losses, i, loss)
        json_array_append_new(lines,
                              json_sprintf("          sid %lld: %lld",
                                           json_integer_value(json_object_get(loss, "sid")),
                                           json_integer_value(json_object_get(loss, "alerts"))));
    return lines;
}

static void show_as_off(json_t *status, const struct weir_error *reason, const char *code)
{
    json_object_set_new(status, "active", json_false());
    json_object_set_new(status, "reason", weir_json_text(reason->text));
    json_object_set_new(status, "reason_code", json_string(code_of(reason, code)));
}

/* An offload that has lost its last interface is as off as one that never had any. */
static void show_if_all_off(json_t *status)
{
    const struct weir_capture_interface *cause = NULL;
    struct weir_error reason;

    for (size_t i = 0; i < weir_plugin.interfaces.count; i++) {
        const struct weir_capture_interface *interface = &weir_plugin.interfaces.items[i];

        if (interface->attach != WEIR_ATTACH_NONE)
            return;
        if (!cause && !interface->off_for_another)
            cause = interface;
    }
    if (!cause)
        return;
    weir_fail(&reason, ENODEV, "%s: %s", cause->name, cause->reason.text);
    show_as_off(status, &reason, cause->reason_code);
}

json_t *weir_status(void)
{
    json_t *status = json_pack(
        "{s:s, s:i, s:s, s:s, s:b, s:s, s:b, s:o, s:s?}", "part", "offload", "pid", getpid(),
        "version", WEIR_VERSION, "built_for", WEIR_SURICATA_VERSION, "fits",
        !weir_plugin.mismatched, "mode", weir_mode_name(weir_plugin.offload.mode), "active",
        weir_plugin.active, "reason", weir_json_text(weir_plugin.reason.text), "reason_code",
        code_of(&weir_plugin.reason,
                weir_plugin.mismatched ? "mismatch" : weir_plugin.reason_code));

    if (!weir_plugin.active)
        return status;
    json_object_set_new(status, "paused", json_boolean(weir_is_paused()));
    json_object_set_new(status, "inline", json_boolean(weir_plugin.offload.is_inline));
    json_object_set_new(status, "summary", summarize());
    if (weir_in_audit())
        json_object_set_new(status, "would_lose", weir_audit_describe());
    json_object_set_new(status, "interfaces", describe_interfaces());
    json_object_set_new(status, "counters", describe_counters());
    json_object_set_new(status, "seconds", describe_seconds());
    json_object_set_new(status, "config", weir_json_text(weir_plugin.settings.suricata_file));
    if (weir_loaded_rules_count() >= 0)
        json_object_set_new(status, "loaded_rules", json_integer(weir_loaded_rules_count()));
    json_object_set_new(status, "costliest_rules", describe_costliest());
    json_object_set_new(
        status, "since_reload",
        weir_tally_describe(weir_plugin.offload.explain ? SIZE_MAX : COSTLIEST_RULES));
    json_object_set_new(status, "map_bytes",
                        json_integer((json_int_t)weir_plugin.kernel.map_bytes));
    show_if_all_off(status);
    /* A capture's records can still be compared. */
    if (WEIR_READ(weir_plugin.stale_vlan) && !weir_plugin.offline)
        show_as_off(status, &weir_stale_vlan_reason, NULL);
    return status;
}

void weir_write_report(json_t *findings)
{
    json_auto_t *owned = findings;
    const char *path = weir_plugin.offload.report;

    if (!*path)
        return;

    json_t *status = weir_status();

    if (owned)
        json_object_set(status, "findings", owned);
    if (json_dump_file(status, path, JSON_COMPACT) < 0)
        weir_log(WEIR_LOG_WARNING, "cannot write the report %s: %s", path, strerror(errno));
    json_decref(status);
}

void weir_disable_offload(const struct weir_error *reason, bool live)
{
    struct weir_error cause;

    weir_plugin.active = false;
    weir_plugin.reason = *reason;
    weir_log(WEIR_LOG_WARNING, "offload is off: %s", reason->text);
    weir_write_report(NULL);
    if (!live)
        return;

    json_t *status = weir_status();

    if (weir_status_leave(weir_plugin.settings.run_dir, "suricata", status, &cause) < 0)
        weir_log(WEIR_LOG_INFO, "no status for `weir status`: %s", cause.text);
    json_decref(status);
}
