// SPDX-License-Identifier: GPL-2.0-only
#include "suricata/engine/audit.h"

#include "core/log.h"
#include "suricata/engine/plugin.h"

#define LISTED_RULES 100

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct {
    uint32_t sid;
    uint64_t alerts;
} listed[LISTED_RULES];
static size_t listed_count;

static bool take_one(__u32 *count) /* NOLINT(readability-non-const-parameter) */
{
    __u32 value = WEIR_READ(*count);

    while (value && !__atomic_compare_exchange_n(count, &value, value - 1, false, __ATOMIC_RELAXED,
                                                 __ATOMIC_RELAXED))
        continue;
    return value > 0;
}

struct weir_audited weir_audit_find_mark(const struct weir_slot *slot,
                                         const struct weir_frame *frame)
{
    uint64_t hash = weir_mark_hash(frame, slot->flow->serial, weir_plugin.kernel.control->seed);
    struct weir_mark *mark = &weir_plugin.kernel.marks[hash % WEIR_MARKS];

    if (WEIR_READ(mark->tag) != hash >> 32)
        return (struct weir_audited){0};
    return (struct weir_audited){mark, hash >> 32, take_one(&mark->skipped)};
}

/* True for the first alert of a rule. */
static bool list_loss(uint32_t sid)
{
    size_t at = 0;

    pthread_mutex_lock(&lock);
    while (at < listed_count && listed[at].sid != sid)
        at++;

    bool first = at == listed_count && at < LISTED_RULES;

    if (first)
        listed[listed_count++].sid = sid;
    if (at < listed_count)
        listed[at].alerts++;
    pthread_mutex_unlock(&lock);
    return first;
}

static void note_losses(const Packet *packet)
{
    for (uint16_t i = 0; i < packet->alerts.cnt; i++) {
        const Signature *signature = packet->alerts.alerts[i].s;

        if (!signature || !(signature->action & ACTION_ALERT))
            continue;
        WEIR_COUNT_EVENT(would_lose);
        if (list_loss(signature->id))
            weir_log(WEIR_LOG_WARNING,
                     "audit: the offload would have lost an alert of sid %u, in flow_id %llu",
                     signature->id, (unsigned long long)FlowGetId(packet->flow));
    }
}

bool weir_audit_check_alerts(struct weir_audited *audited, const Packet *packet)
{
    struct weir_audited was = *audited;

    *audited = (struct weir_audited){0};
    /* Packets with one fingerprint cannot be told apart, so each passed one explains an alert. */
    if (was.mark && packet->alerts.cnt && !take_one(&was.mark->passed) &&
        WEIR_READ(was.mark->tag) == was.tag)
        note_losses(packet);
    return was.unseen;
}

json_t *weir_audit_describe(void)
{
    json_t *rules = json_array();

    pthread_mutex_lock(&lock);
    for (size_t i = 0; i < listed_count; i++)
        json_array_append_new(rules, json_pack("{s:I, s:I}", "sid", (json_int_t)listed[i].sid,
                                               "alerts", (json_int_t)listed[i].alerts));
    pthread_mutex_unlock(&lock);
    return rules;
}
