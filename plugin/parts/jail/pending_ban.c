// SPDX-License-Identifier: GPL-2.0-only
/* What follows when an offender reaches maxretry. */
#include "core/log.h"
#include "core/text.h"
#include "parts/jail/failure_counter.h"
#include "parts/sids.h"

#include <string.h>

#define MAX_DOUBLINGS 20
#define LONGEST_MS (1000 * 365.25 * 86400e3)
#define QUERIES_A_SECOND 1000
#define NAMES_SHOWN 10
#define QUIET_SECONDS 10
#define WAITING_MAX 65536
#define UNSAVED_MAX (16 << 20)

enum {
    SID_DRY_RUN = WEIR_SID_JAIL,
    SID_HOST_NAME
};

static bool may_log(struct weir_jail_state *jail)
{
    double now = weir_monotonic_seconds();

    if (now < jail->quiet_until)
        return false;
    jail->quiet_until = now + QUIET_SECONDS;
    return true;
}

static unsigned earlier_bans(const struct weir_failure_counter *counter,
                             const struct weir_jail_state *jail, const struct weir_prefix *prefix)
{
    const struct weir_jails_state *state = &counter->state;
    bool everywhere = jail->settings->growth.overalljails;
    unsigned bans = 0;

    for (const struct weir_jail_state *other = everywhere ? state->items : jail;
         other < (everywhere ? state->items + state->jails.count : jail + 1); other++) {
        const struct weir_offender *offender = weir_offenders_find(&other->offenders, prefix);

        if (offender && offender->dry == jail->settings->dry_run)
            bans += weir_offender_bans(offender, weir_seconds(counter->now));
    }
    return bans;
}

/* fail2ban's rule: only from the second ban on, and the random time comes on top of maxtime. */
static int64_t ban_length(const struct weir_jail *jail, unsigned earlier)
{
    const struct weir_growth *growth = &jail->growth;
    double length = (double)jail->bantime * growth->factor;

    if (!growth->increment || !earlier || jail->bantime == WEIR_FOREVER)
        return jail->bantime;
    if (growth->multipliers.count)
        length *= growth->multipliers.items[WEIR_MIN(earlier, growth->multipliers.count - 1)];
    else
        length = WEIR_MAX(length * (1 << WEIR_MIN(earlier, MAX_DOUBLINGS)), (double)jail->bantime);
    length = WEIR_MIN(length, growth->maxtime ? (double)growth->maxtime : LONGEST_MS);
    length += (double)growth->rndtime * arc4random() / UINT32_MAX;
    return (int64_t)WEIR_MAX(length, 1000);
}

static int go_on(const struct weir_ban *ban, void *data)
{
    return 0;
}

/* In a flood, lines under way keep coming for thousands of fresh bans. */
static bool may_ask_store(struct weir_failure_counter *counter)
{
    if (counter->queries_second != weir_seconds(counter->now)) {
        counter->queries_second = weir_seconds(counter->now);
        counter->queries = 0;
    }
    return counter->queries++ < QUERIES_A_SECOND;
}

/* A ban may have been lifted by hand. One that was made by hand shows when ours is refused. */
static bool is_banned(struct weir_failure_counter *counter, const struct weir_jail *jail,
                      const struct weir_offender *offender)
{
    const struct weir_ban_filter filter = {
        .prefix = &offender->prefix, .jail = jail->name, .origin = ""};
    struct weir_error ignored;

    if (offender->banned_until <= weir_seconds(counter->now))
        return false;
    return jail->dry_run || offender->prefix.length == WEIR_NAME_LENGTH ||
           !may_ask_store(counter) ||
           weir_bans_list(counter->bans, &filter, go_on, NULL, &ignored) > 0;
}

static void report(const struct weir_failure_counter *counter,
                   const struct weir_pending_ban *pending, struct weir_alert *alert,
                   const char *detail, json_t *value)
{
    alert->category = "Misc Attack";
    alert->severity = 3;
    alert->metadata = json_pack("{s:s, s:i, s:o}", "jail", pending->jail->settings->name,
                                "failures", (int)pending->failures, detail, value);
    if (alert->sid == SID_DRY_RUN) {
        json_int_t seconds = pending->length == WEIR_FOREVER ? -1 : pending->length / 1000;

        json_object_set_new(alert->metadata, "bantime", json_integer(seconds));
        json_object_set_new(alert->metadata, "reason",
                            weir_json_bytes(pending->reason, strlen(pending->reason)));
    }
    weir_eve_alert(counter->eve, alert);
}

static void report_name(const struct weir_failure_counter *counter,
                        const struct weir_pending_ban *pending)
{
    struct weir_jail_state *jail = pending->jail;
    struct weir_alert alert = {.sid = SID_HOST_NAME, .signature = "WEIR host name not banned"};
    json_t *name = weir_json_bytes(pending->reason, strlen(pending->reason));

    if (json_array_size(jail->host_names) == NAMES_SHOWN)
        json_array_remove(jail->host_names, 0);
    json_array_append(jail->host_names, name);
    report(counter, pending, &alert, "host_name", name);
    if (may_log(jail))
        weir_log(WEIR_LOG_WARNING,
                 "jail %s cannot ban \"%s\", which is no address; make the server log addresses",
                 jail->settings->name, pending->reason);
}

static void pass_on(struct weir_failure_counter *counter, const struct weir_pending_ban *pending)
{
    const struct weir_made_ban made = {pending->jail, pending->source, pending->length};

    if (memcmp(&pending->jail->counted_by, &(struct weir_jail_set){0},
               sizeof(struct weir_jail_set)) != 0)
        (void)WEIR_PUSH(counter->made_bans, made);
}

static void report_dry_run(struct weir_failure_counter *counter,
                           const struct weir_pending_ban *pending)
{
    char prefix[WEIR_PREFIX_SIZE], address[WEIR_PREFIX_SIZE], length[WEIR_DURATION_SIZE];
    struct weir_alert alert = {
        .sid = SID_DRY_RUN, .signature = "WEIR would ban (dry run)", .src_ip = address};

    weir_prefix_text(&pending->before.prefix, prefix);
    snprintf(address, sizeof(address), "%.*s", (int)strcspn(prefix, "/"), prefix);
    report(counter, pending, &alert, "address", json_string(prefix));
    pending->jail->counters[WEIR_COUNT_DRY_BANS]++;
    pass_on(counter, pending);
    weir_log(WEIR_LOG_NOTICE, "jail %s would ban %s for %s (dry run)",
             pending->jail->settings->name, prefix, weir_duration_text(pending->length, length));
}

static void record_ban(const struct weir_failure_counter *counter,
                       const struct weir_pending_ban *pending, struct weir_offender *offender)
{
    uint32_t now = weir_seconds(counter->now);

    offender->bans = WEIR_MIN(weir_offender_bans(offender, now) + 1, UINT8_MAX);
    offender->banned_at = now;
    offender->banned_until =
        pending->length == WEIR_FOREVER ? WEIR_NEVER : weir_seconds(counter->now + pending->length);
}

void weir_pending_ban_add(struct weir_failure_counter *counter, struct weir_jail_state *jail,
                          struct weir_offender *offender, uint32_t failures,
                          const struct weir_prefix *source, const char *reason)
{
    struct weir_pending_ban pending = {
        .jail = jail, .before = *offender, .failures = failures, .source = *source};

    offender->marks |= WEIR_MARK_AT_MAXRETRY;
    memset(offender->counts, 0, sizeof(offender->counts));
    if (is_banned(counter, jail->settings, offender)) {
        jail->counters[WEIR_COUNT_ALREADY_BANNED] += failures;
        return;
    }
    snprintf(pending.reason, sizeof(pending.reason), "%s", reason);
    pending.length = ban_length(jail->settings, earlier_bans(counter, jail, &offender->prefix));
    record_ban(counter, &pending, offender);
    if (offender->prefix.length == WEIR_NAME_LENGTH)
        report_name(counter, &pending);
    else if (jail->settings->dry_run)
        report_dry_run(counter, &pending);
    else if (!WEIR_PUSH(counter->pending_bans, pending))
        *offender = pending.before;
    if (counter->pending_bans.count % WEIR_BAN_BATCH == 0)
        weir_pending_bans_apply(counter);
}

/* Unless the refusal will stand, the failures stay, so that the next one tries again. */
static void roll_back(struct weir_pending_ban *pending, int code, const char *why)
{
    struct weir_jail_state *jail = pending->jail;
    struct weir_offender *offender = weir_offenders_find(&jail->offenders, &pending->before.prefix);
    char prefix[WEIR_PREFIX_SIZE];

    pending->refused = true;
    if (offender)
        *offender = pending->before;
    if (offender && (code == -EEXIST || code == -EPERM))
        memset(offender->counts, 0, sizeof(offender->counts));
    if (code == -EEXIST) {
        jail->counters[WEIR_COUNT_ALREADY_BANNED] += pending->failures;
        return;
    }
    jail->counters[WEIR_COUNT_FAILED_BANS]++;
    if (may_log(jail))
        weir_log(WEIR_LOG_WARNING, "jail %s did not ban %s: %s", jail->settings->name,
                 weir_prefix_text(&pending->before.prefix, prefix), why);
}

static void on_refusal(size_t index, int code, const char *why, void *pending_bans)
{
    roll_back((struct weir_pending_ban *)pending_bans + index, code, why);
}

static struct weir_ban ban_of(const struct weir_pending_ban *pending, int64_t now, bool unrecorded)
{
    const struct weir_jail *jail = pending->jail->settings;

    return (struct weir_ban){
        .prefix = pending->before.prefix,
        .jail = jail->name,
        .ports = jail->ports,
        .protocols = jail->protocols,
        .reason = pending->reason,
        .since = now,
        .expires = pending->length == WEIR_FOREVER ? WEIR_FOREVER : now + pending->length,
        .failures = pending->failures,
        .only_new = true,
        .unrecorded = unrecorded,
    };
}

static void note_made(struct weir_failure_counter *counter, const struct weir_pending_ban *pending,
                      const struct weir_ban *ban)
{
    struct weir_jail_state *jail = pending->jail;
    WEIR_FREE char *lines = weir_recent_lines_of(jail->recent_lines, &ban->prefix,
                                                 pending->before.times[0], pending->failures);

    jail->counters[WEIR_COUNT_BANS]++;
    pass_on(counter, pending);
    weir_postponed_add(
        &counter->records,
        &(struct weir_history_entry){.ban = *ban, .source = pending->source, .lines = lines});
}

void weir_pending_bans_apply(struct weir_failure_counter *counter)
{
    struct weir_pending_ban *pending_bans = counter->pending_bans.items;
    size_t count = counter->pending_bans.count;

    if (!count)
        return;

    WEIR_FREE struct weir_ban *bans = calloc(count, sizeof(*bans));
    struct weir_error error = {"out of memory"};
    bool later = weir_postponed_should_wait(&counter->records, count);

    for (size_t i = 0; bans && i < count; i++)
        bans[i] = ban_of(&pending_bans[i], counter->now, later);

    int result = bans ? weir_bans_add(counter->bans, bans, count, on_refusal, pending_bans, &error)
                      : -ENOMEM;

    if (result == -ENOLCK && count < WAITING_MAX && counter->state.log.frame.count < UNSAVED_MAX) {
        counter->waiting_since =
            counter->waiting_since > 0 ? counter->waiting_since : weir_monotonic_seconds();
        counter->waiting_for = error;
        return;
    }
    counter->waiting_since = 0;
    /* With no interface yet (ENETDOWN) the bans are stored, and the ban part warns. */
    for (size_t i = 0; i < count; i++) {
        if (result < 0 && result != -ENETDOWN && !pending_bans[i].refused)
            roll_back(&pending_bans[i], -EIO, error.text);
        if (bans && !pending_bans[i].refused)
            note_made(counter, &pending_bans[i], &bans[i]);
    }
    counter->pending_bans.count = 0;
}
