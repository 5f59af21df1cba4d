// SPDX-License-Identifier: GPL-2.0-only
#include "parts/jail/failure_counter.h"

#include "core/own_addresses.h"
#include "core/text.h"

#include <string.h>

#define OWN_ADDRESSES_MS 1000
#define SINGLE 128
#define RETRY_US 20000

void weir_failure_counter_begin(struct weir_failure_counter *counter)
{
    counter->now = weir_jails_state_now(&counter->state);
    counter->unbans_read = false;
    counter->has_banned = counter->pending_bans.count;
}

static void find_own_addresses(struct weir_failure_counter *counter)
{
    struct weir_prefix loopback = weir_prefix_of(AF_INET, "\x7f\0\0\0");
    bool room = true;

    if (llabs(counter->now - counter->own_found_at) <= OWN_ADDRESSES_MS)
        return;
    counter->own_found_at = counter->now;
    weir_prefix_cut(&loopback, WEIR_IPV4_AT + 8);
    if (weir_own_addresses_set(&counter->own) == 0 && WEIR_PUSH(counter->own.list, loopback))
        weir_prefix_set_sort(&counter->own);
    counter->guarded.list.count = 0;
    for (size_t i = 0; room && i < counter->own.list.count; i++)
        room = WEIR_PUSH(counter->guarded.list, counter->own.list.items[i]);
    if (counter->bans)
        weir_bans_list_protected(counter->bans, &counter->guarded.list);
    weir_prefix_set_sort(&counter->guarded);
}

/* In NAT64, Teredo and link-local addresses, one prefix holds hosts that have nothing in common. */
static bool is_never_widened(const struct weir_prefix *address)
{
    return weir_prefix_is_ipv4(address) || !memcmp(address->bytes, "\x00\x64\xff\x9b", 4) ||
           !memcmp(address->bytes, "\x20\x01\x00\x00", 4) || !memcmp(address->bytes, "\xfe\x80", 2);
}

/* Widens an address to what it is counted and banned as. False if it is ignored. */
static bool identify(struct weir_failure_counter *counter, const struct weir_jail *jail,
                     struct weir_prefix *prefix)
{
    weir_prefix_cut(prefix, prefix->length);
    find_own_addresses(counter);
    if (weir_prefix_set_overlaps(&jail->ignored.prefixes, prefix) ||
        (jail->ignoreself && weir_prefix_set_overlaps(&counter->own, prefix)))
        return false;
    if (prefix->length == SINGLE && !is_never_widened(prefix)) {
        struct weir_prefix network = *prefix;

        weir_prefix_cut(&network, jail->ipv6_prefix);
        /* A ban that covers a guarded address would be refused, whatever ignoreself says. */
        if (!weir_prefix_set_overlaps(&jail->ignored.prefixes, &network) &&
            !weir_prefix_set_overlaps(&counter->guarded, &network))
            *prefix = network;
    }
    return true;
}

static struct weir_prefix name_as_prefix(const char *name, size_t size)
{
    struct weir_prefix prefix = {.length = WEIR_NAME_LENGTH};
    uint64_t hash = weir_hash(name, size);

    memcpy(prefix.bytes, &hash, sizeof(hash));
    return prefix;
}

/* As in fail2ban, each failure of an address that was banned n times counts 2^(n-1) + 1 times. */
static uint32_t weight(const struct weir_jail *jail, const struct weir_offender *offender,
                       uint32_t now)
{
    unsigned bans = jail->growth.increment ? weir_offender_bans(offender, now) : 0;

    return bans ? WEIR_MIN((1U << (WEIR_MIN(bans, 17U) - 1)) + 1, jail->maxretry) : 1;
}

static struct weir_offender *change(struct weir_failure_counter *counter, uint8_t index,
                                    const struct weir_prefix *prefix)
{
    struct weir_jail_state *jail = &counter->state.items[index];
    struct weir_offender *offender =
        weir_offenders_get(&jail->offenders, prefix, weir_seconds(counter->now));

    if (!offender || offender->marks & WEIR_MARK_CHANGED)
        return offender;
    if (WEIR_PUSH(counter->changes, (struct weir_changed_offender){index, *prefix}))
        offender->marks |= WEIR_MARK_CHANGED;
    if (offender->dry != jail->settings->dry_run) {
        offender->dry = jail->settings->dry_run;
        offender->bans = offender->banned_at = offender->banned_until = 0;
    }
    return offender;
}

static void count(struct weir_failure_counter *counter, const struct weir_report_record *record,
                  const struct weir_prefix *prefix, const char *text)
{
    struct weir_jail_state *jail = &counter->state.items[record->owner];
    struct weir_offender *offender = change(counter, record->owner, prefix);
    uint32_t now = weir_seconds(counter->now),
             when = record->time ? WEIR_MIN(record->time, now) : now;

    if (!offender)
        return;
    if (offender->bans && !counter->unbans_read)
        weir_clear_unbanned(counter);
    /* Lines that were under way when the ban began would else count towards the next. */
    if (offender->marks & WEIR_MARK_AT_MAXRETRY || (record->time && when < offender->banned_at)) {
        jail->counters[WEIR_COUNT_ALREADY_BANNED] += record->count;
        return;
    }

    /* Failures from the time of a ban that has expired do not count towards the next. */
    if (offender->times[0] < offender->banned_until && offender->banned_until <= now)
        memset(offender->counts, 0, sizeof(offender->counts));

    uint32_t weighted = record->count * weight(jail->settings, offender, now);
    uint32_t failures = weir_offender_fail(offender, when, WEIR_MIN(weighted, UINT16_MAX), now,
                                           jail->offenders.findtime);

    weir_recent_lines_add(&jail->recent_lines, prefix, when, weighted, text, record->size);
    if (failures >= jail->settings->maxretry) {
        char reason[WEIR_MAX_EXCERPT + 1];

        memcpy(reason, text, record->size);
        reason[record->size] = '\0';
        weir_pending_ban_add(counter, jail, offender, failures, &record->prefix, reason);
        counter->has_banned = true;
    }
}

bool weir_failure_counter_add(struct weir_failure_counter *counter,
                              const struct weir_report_record *record, const char *text)
{
    if (record->owner >= counter->state.jails.count || record->size > WEIR_MAX_EXCERPT ||
        record->prefix.length > SINGLE)
        return false;

    struct weir_jail_state *jail = &counter->state.items[record->owner];
    bool named = record->type == WEIR_RECORD_NAME;
    struct weir_prefix prefix = named ? name_as_prefix(text, record->size) : record->prefix;

    if (record->time &&
        (uint64_t)record->time + jail->offenders.findtime <= weir_seconds(counter->now)) {
        jail->counters[WEIR_COUNT_TOO_OLD] += record->count;
    } else if (!named && !identify(counter, jail->settings, &prefix)) {
        jail->counters[WEIR_COUNT_IGNORED_ADDRESSES] += record->count;
    } else if (record->count) {
        jail->counters[named ? WEIR_COUNT_HOST_NAMES : WEIR_COUNT_FAILURES] += record->count;
        count(counter, record, &prefix, text);
    }
    return true;
}

static void count_ban(struct weir_failure_counter *counter, struct weir_made_ban made)
{
    struct weir_report_record record = {.count = 1, .prefix = made.source};
    char text[WEIR_MAX_EXCERPT], address[WEIR_PREFIX_SIZE], length[WEIR_DURATION_SIZE] = "ever";

    if (made.length != WEIR_FOREVER)
        weir_duration_text(made.length / 1000 * 1000, length);
    snprintf(text, sizeof(text), "jail %s banned %s for %s", made.jail->settings->name,
             weir_prefix_text(&made.source, address), length);
    record.size = strlen(text);
    for (unsigned i = 0; i < counter->state.jails.count; i++) {
        record.owner = i;
        if (weir_jail_set_has(&made.jail->counted_by, i))
            weir_failure_counter_add(counter, &record, text);
    }
}

/* This ends even if jails count each other's bans, since none bans an address twice in a round. */
static void apply_and_count_bans(struct weir_failure_counter *counter)
{
    weir_pending_bans_apply(counter);
    while (counter->made_bans.count) {
        for (size_t i = 0; i < counter->made_bans.count; i++)
            count_ban(counter, counter->made_bans.items[i]);
        counter->made_bans.count = 0;
        weir_pending_bans_apply(counter);
    }
}

void weir_failure_counter_end(struct weir_failure_counter *counter)
{
    apply_and_count_bans(counter);
    if (counter->pending_bans.count) {
        sd_event_source_set_time_relative(counter->retry, RETRY_US);
        sd_event_source_set_enabled(counter->retry, SD_EVENT_ONESHOT);
        return;
    }
    if (counter->has_banned)
        weir_clear_unbanned(counter);
    for (size_t i = 0; i < counter->changes.count; i++) {
        const struct weir_changed_offender *changed = &counter->changes.items[i];
        const struct weir_jail_state *jail = &counter->state.items[changed->jail];
        struct weir_offender *offender = weir_offenders_find(&jail->offenders, &changed->prefix);

        if (offender) {
            offender->marks = 0;
            weir_state_log_offender(&counter->state.log, jail->settings->name, offender);
        }
    }
    counter->changes.count = 0;
    weir_jails_state_commit(&counter->state);
}

void weir_failure_counter_free(struct weir_failure_counter *counter)
{
    sd_event_source_disable_unref(counter->retry);
    weir_postponed_free(&counter->records);
    weir_jails_state_free(&counter->state);
    if (counter->bans)
        weir_bans_close(counter->bans);
    free(counter->own.list.items);
    free(counter->guarded.list.items);
    free(counter->pending_bans.items);
    free(counter->made_bans.items);
    free(counter->changes.items);
}
