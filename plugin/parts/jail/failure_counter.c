// SPDX-License-Identifier: GPL-2.0-only
#include "parts/jail/judge.h"

#include "core/text.h"
#include "parts/jail/prefixes.h"

#include <string.h>

#define OWN_ADDRESSES_MS 1000
#define SINGLE 128
#define RETRY_US 20000

void weir_judge_begin(struct weir_judge *judge)
{
    judge->now = weir_state_now(&judge->state);
    judge->lifts_read = false;
    judge->has_banned = judge->sentences.count;
}

static void find_own_addresses(struct weir_judge *judge)
{
    bool room = true;

    if (llabs(judge->now - judge->own_found_at) <= OWN_ADDRESSES_MS)
        return;
    judge->own_found_at = judge->now;
    weir_prefixes_of_host(&judge->own);
    judge->guarded.count = 0;
    for (size_t i = 0; room && i < judge->own.count; i++)
        room = WEIR_PUSH(judge->guarded, judge->own.items[i]);
    if (judge->bans)
        weir_bans_guarded(judge->bans, &judge->guarded);
    weir_prefixes_order(&judge->guarded);
}

/* In NAT64, Teredo and link-local addresses, one prefix holds hosts that have nothing in common. */
static bool stands_alone(const struct weir_prefix *address)
{
    return weir_prefix_is_ipv4(address) || !memcmp(address->bytes, "\x00\x64\xff\x9b", 4) ||
           !memcmp(address->bytes, "\x20\x01\x00\x00", 4) || !memcmp(address->bytes, "\xfe\x80", 2);
}

/* Widens an address to what it is counted and banned as. False if it is ignored. */
static bool identify(struct weir_judge *judge, const struct weir_jail *jail,
                     struct weir_prefix *prefix)
{
    weir_prefix_cut(prefix, prefix->length);
    find_own_addresses(judge);
    if (weir_prefixes_meet(&jail->ignoreip, prefix) ||
        (jail->ignoreself && weir_prefixes_meet(&judge->own, prefix)))
        return false;
    if (prefix->length == SINGLE && !stands_alone(prefix)) {
        struct weir_prefix network = *prefix;

        weir_prefix_cut(&network, jail->ipv6_prefix);
        /* A ban that covers a guarded address would be refused, whatever ignoreself says. */
        if (!weir_prefixes_meet(&jail->ignoreip, &network) &&
            !weir_prefixes_meet(&judge->guarded, &network))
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

static struct weir_offender *change(struct weir_judge *judge, uint8_t index,
                                    const struct weir_prefix *prefix)
{
    struct weir_jail_state *jail = &judge->state.items[index];
    struct weir_offender *offender = weir_tally_get(&jail->tally, prefix, weir_seconds(judge->now));

    if (!offender || offender->marks & WEIR_MARK_CHANGED)
        return offender;
    if (WEIR_PUSH(judge->changes, (struct weir_change){index, *prefix}))
        offender->marks |= WEIR_MARK_CHANGED;
    if (offender->dry != jail->settings->dry_run) {
        offender->dry = jail->settings->dry_run;
        offender->bans = offender->banned_at = offender->banned_until = 0;
    }
    return offender;
}

static void count(struct weir_judge *judge, const struct weir_record *record,
                  const struct weir_prefix *prefix, const char *text)
{
    struct weir_jail_state *jail = &judge->state.items[record->owner];
    struct weir_offender *offender = change(judge, record->owner, prefix);
    uint32_t now = weir_seconds(judge->now),
             when = record->time ? WEIR_MIN(record->time, now) : now;

    if (!offender)
        return;
    if (offender->bans && !judge->lifts_read)
        weir_judge_forgive(judge);
    /* Lines that were under way when the ban began would else count towards the next. */
    if (offender->marks & WEIR_MARK_JUDGED || (record->time && when < offender->banned_at)) {
        jail->counters[WEIR_COUNT_ALREADY_BANNED] += record->count;
        return;
    }

    /* Nor do failures from the time of a ban that has run out. */
    if (offender->times[0] < offender->banned_until && offender->banned_until <= now)
        memset(offender->counts, 0, sizeof(offender->counts));

    uint32_t weighted = record->count * weight(jail->settings, offender, now);
    uint32_t failures = weir_offender_fail(offender, when, WEIR_MIN(weighted, UINT16_MAX), now,
                                           jail->tally.findtime);

    if (failures >= jail->settings->maxretry) {
        char reason[WEIR_MAX_EXCERPT + 1];

        memcpy(reason, text, record->size);
        reason[record->size] = '\0';
        weir_sentence_pass(judge, jail, offender, failures, reason);
        judge->has_banned = true;
    }
}

bool weir_judge_count(struct weir_judge *judge, const struct weir_record *record, const char *text)
{
    if (record->owner >= judge->state.jails.count || record->size > WEIR_MAX_EXCERPT ||
        record->prefix.length > SINGLE)
        return false;

    struct weir_jail_state *jail = &judge->state.items[record->owner];
    bool named = record->type == WEIR_RECORD_NAME;
    struct weir_prefix prefix = named ? name_as_prefix(text, record->size) : record->prefix;

    if (record->time && (uint64_t)record->time + jail->tally.findtime <= weir_seconds(judge->now)) {
        jail->counters[WEIR_COUNT_TOO_OLD] += record->count;
    } else if (!named && !identify(judge, jail->settings, &prefix)) {
        jail->counters[WEIR_COUNT_IGNORED_ADDRESSES] += record->count;
    } else if (record->count) {
        jail->counters[named ? WEIR_COUNT_HOST_NAMES : WEIR_COUNT_FAILURES] += record->count;
        count(judge, record, &prefix, text);
    }
    return true;
}

void weir_judge_end(struct weir_judge *judge)
{
    weir_sentences_carry_out(judge);
    if (judge->sentences.count) {
        sd_event_source_set_time_relative(judge->retry, RETRY_US);
        sd_event_source_set_enabled(judge->retry, SD_EVENT_ONESHOT);
        return;
    }
    if (judge->has_banned)
        weir_judge_forgive(judge);
    for (size_t i = 0; i < judge->changes.count; i++) {
        const struct weir_change *changed = &judge->changes.items[i];
        const struct weir_jail_state *jail = &judge->state.items[changed->jail];
        struct weir_offender *offender = weir_tally_find(&jail->tally, &changed->prefix);

        if (offender) {
            offender->marks = 0;
            weir_ledger_offender(&judge->state.ledger, jail->settings->name, offender);
        }
    }
    judge->changes.count = 0;
    weir_state_commit(&judge->state);
}

void weir_judge_free(struct weir_judge *judge)
{
    sd_event_source_disable_unref(judge->retry);
    weir_postponed_free(&judge->records);
    weir_state_free(&judge->state);
    if (judge->bans)
        weir_bans_close(judge->bans);
    free(judge->own.items);
    free(judge->guarded.items);
    free(judge->sentences.items);
    free(judge->changes.items);
}
