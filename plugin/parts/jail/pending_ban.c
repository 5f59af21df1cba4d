// SPDX-License-Identifier: GPL-2.0-only
/* What follows when an offender reaches maxretry. */
#include "core/log.h"
#include "core/text.h"
#include "parts/jail/judge.h"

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

static unsigned earlier_bans(const struct weir_judge *judge, const struct weir_jail_state *jail,
                             const struct weir_prefix *prefix)
{
    const struct weir_state *state = &judge->state;
    bool everywhere = jail->settings->growth.overalljails;
    unsigned bans = 0;

    for (const struct weir_jail_state *other = everywhere ? state->items : jail;
         other < (everywhere ? state->items + state->jails.count : jail + 1); other++) {
        const struct weir_offender *offender = weir_tally_find(&other->tally, prefix);

        if (offender && offender->dry == jail->settings->dry_run)
            bans += weir_offender_bans(offender, weir_seconds(judge->now));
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
static bool may_ask_store(struct weir_judge *judge)
{
    if (judge->asked_in != weir_seconds(judge->now)) {
        judge->asked_in = weir_seconds(judge->now);
        judge->asked = 0;
    }
    return judge->asked++ < QUERIES_A_SECOND;
}

/* A ban may have been lifted by hand. One that was made by hand shows when ours is refused. */
static bool is_banned(struct weir_judge *judge, const struct weir_jail *jail,
                      const struct weir_offender *offender)
{
    const struct weir_ban_filter filter = {
        .prefix = &offender->prefix, .jail = jail->name, .origin = ""};
    struct weir_error ignored;

    if (offender->banned_until <= weir_seconds(judge->now))
        return false;
    return jail->dry_run || offender->prefix.length == WEIR_NAME_LENGTH || !may_ask_store(judge) ||
           weir_bans_list(judge->bans, &filter, go_on, NULL, &ignored) > 0;
}

static void report(const struct weir_judge *judge, const struct weir_sentence *sentence,
                   struct weir_alert *alert, const char *detail, json_t *value)
{
    alert->category = "Misc Attack";
    alert->severity = 3;
    alert->metadata = json_pack("{s:s, s:i, s:o}", "jail", sentence->jail->settings->name,
                                "failures", (int)sentence->failures, detail, value);
    if (alert->sid == SID_DRY_RUN) {
        json_int_t seconds = sentence->length == WEIR_FOREVER ? -1 : sentence->length / 1000;

        json_object_set_new(alert->metadata, "bantime", json_integer(seconds));
        json_object_set_new(alert->metadata, "reason",
                            weir_json_bytes(sentence->reason, strlen(sentence->reason)));
    }
    weir_eve_alert(judge->eve, alert);
}

static void report_name(const struct weir_judge *judge, const struct weir_sentence *sentence)
{
    struct weir_jail_state *jail = sentence->jail;
    struct weir_alert alert = {.sid = SID_HOST_NAME, .signature = "WEIR host name not banned"};
    json_t *name = weir_json_bytes(sentence->reason, strlen(sentence->reason));

    if (json_array_size(jail->host_names) == NAMES_SHOWN)
        json_array_remove(jail->host_names, 0);
    json_array_append(jail->host_names, name);
    report(judge, sentence, &alert, "host_name", name);
    if (may_log(jail))
        weir_log(WEIR_LOG_WARNING,
                 "jail %s cannot ban \"%s\", which is no address; make the server log addresses",
                 jail->settings->name, sentence->reason);
}

static void report_dry_run(const struct weir_judge *judge, const struct weir_sentence *sentence)
{
    char prefix[WEIR_PREFIX_SIZE], address[WEIR_PREFIX_SIZE], length[WEIR_DURATION_SIZE];
    struct weir_alert alert = {
        .sid = SID_DRY_RUN, .signature = "WEIR would ban (dry run)", .src_ip = address};

    weir_prefix_text(&sentence->before.prefix, prefix);
    snprintf(address, sizeof(address), "%.*s", (int)strcspn(prefix, "/"), prefix);
    report(judge, sentence, &alert, "address", json_string(prefix));
    sentence->jail->counters[WEIR_COUNT_DRY_BANS]++;
    weir_log(WEIR_LOG_NOTICE, "jail %s would ban %s for %s (dry run)",
             sentence->jail->settings->name, prefix, weir_duration_text(sentence->length, length));
}

static void book(const struct weir_judge *judge, const struct weir_sentence *sentence,
                 struct weir_offender *offender)
{
    uint32_t now = weir_seconds(judge->now);

    offender->bans = WEIR_MIN(weir_offender_bans(offender, now) + 1, UINT8_MAX);
    offender->banned_at = now;
    offender->banned_until =
        sentence->length == WEIR_FOREVER ? WEIR_NEVER : weir_seconds(judge->now + sentence->length);
}

void weir_sentence_pass(struct weir_judge *judge, struct weir_jail_state *jail,
                        struct weir_offender *offender, uint32_t failures, const char *reason)
{
    struct weir_sentence sentence = {.jail = jail, .before = *offender, .failures = failures};

    offender->marks |= WEIR_MARK_JUDGED;
    memset(offender->counts, 0, sizeof(offender->counts));
    if (is_banned(judge, jail->settings, offender)) {
        jail->counters[WEIR_COUNT_ALREADY_BANNED] += failures;
        return;
    }
    snprintf(sentence.reason, sizeof(sentence.reason), "%s", reason);
    sentence.length = ban_length(jail->settings, earlier_bans(judge, jail, &offender->prefix));
    book(judge, &sentence, offender);
    if (offender->prefix.length == WEIR_NAME_LENGTH)
        report_name(judge, &sentence);
    else if (jail->settings->dry_run)
        report_dry_run(judge, &sentence);
    else if (!WEIR_PUSH(judge->sentences, sentence))
        *offender = sentence.before;
    if (judge->sentences.count % WEIR_BAN_BATCH == 0)
        weir_sentences_carry_out(judge);
}

/* Unless the refusal will stand, the failures stay, so that the next one tries again. */
static void take_back(struct weir_sentence *sentence, int code, const char *why)
{
    struct weir_jail_state *jail = sentence->jail;
    struct weir_offender *offender = weir_tally_find(&jail->tally, &sentence->before.prefix);
    char prefix[WEIR_PREFIX_SIZE];

    sentence->refused = true;
    if (offender)
        *offender = sentence->before;
    if (offender && (code == -EEXIST || code == -EPERM))
        memset(offender->counts, 0, sizeof(offender->counts));
    if (code == -EEXIST) {
        jail->counters[WEIR_COUNT_ALREADY_BANNED] += sentence->failures;
        return;
    }
    jail->counters[WEIR_COUNT_FAILED_BANS]++;
    if (may_log(jail))
        weir_log(WEIR_LOG_WARNING, "jail %s did not ban %s: %s", jail->settings->name,
                 weir_prefix_text(&sentence->before.prefix, prefix), why);
}

static void on_refusal(size_t index, int code, const char *why, void *sentences)
{
    take_back((struct weir_sentence *)sentences + index, code, why);
}

static struct weir_ban ban_of(const struct weir_sentence *sentence, int64_t now, bool unrecorded)
{
    const struct weir_jail *jail = sentence->jail->settings;

    return (struct weir_ban){
        .prefix = sentence->before.prefix,
        .jail = jail->name,
        .ports = jail->ports,
        .protocols = jail->protocols,
        .reason = sentence->reason,
        .since = now,
        .expires = sentence->length == WEIR_FOREVER ? WEIR_FOREVER : now + sentence->length,
        .failures = sentence->failures,
        .only_new = true,
        .unrecorded = unrecorded,
    };
}

void weir_sentences_carry_out(struct weir_judge *judge)
{
    struct weir_sentence *sentences = judge->sentences.items;
    size_t count = judge->sentences.count;

    if (!count)
        return;

    WEIR_FREE struct weir_ban *bans = calloc(count, sizeof(*bans));
    struct weir_error error = {"out of memory"};
    bool later = weir_postponed_should_wait(&judge->records, count);

    for (size_t i = 0; bans && i < count; i++)
        bans[i] = ban_of(&sentences[i], judge->now, later);

    int result =
        bans ? weir_bans_add(judge->bans, bans, count, on_refusal, sentences, &error) : -ENOMEM;

    if (result == -ENOLCK && count < WAITING_MAX && judge->state.ledger.frame.count < UNSAVED_MAX) {
        judge->waiting_since =
            judge->waiting_since > 0 ? judge->waiting_since : weir_monotonic_seconds();
        judge->waiting_for = error;
        return;
    }
    judge->waiting_since = 0;
    /* With no interface yet they are stored, and the ban part says so. */
    for (size_t i = 0; i < count; i++) {
        if (result < 0 && result != -ENETDOWN && !sentences[i].refused)
            take_back(&sentences[i], -EIO, error.text);
        sentences[i].jail->counters[WEIR_COUNT_BANS] += !sentences[i].refused;
        if (bans && later && !sentences[i].refused)
            weir_postponed_add(&judge->records, &bans[i]);
    }
    judge->sentences.count = 0;
}
