// SPDX-License-Identifier: GPL-2.0-only
/* As in fail2ban, lifting a ban clears the address's record in that jail. Any process may lift one,
 * also while the daemon is down, so the jails read the ban store's log of changes. */
#include "parts/jail/judge.h"

#include <inttypes.h>
#include <string.h>

/* The place in that log is saved among the sources' positions. */
#define CURSOR_KEY "bans"
#define CURSOR_NAME "changes"

/* banned_at stays, so that lines from before the ban do not count again. */
static void forgive(struct weir_judge *judge, const struct weir_jail_state *jail,
                    struct weir_offender *offender)
{
    offender->bans = 0;
    offender->banned_until = offender->banned_at;
    memset(offender->counts, 0, sizeof(offender->counts));
    weir_ledger_offender(&judge->state.ledger, jail->settings->name, offender);
}

/* One that is judged in this round may not be in the store yet. */
static bool has_stored_ban(const struct weir_offender *offender)
{
    return offender && offender->bans && !offender->dry && !(offender->marks & WEIR_MARK_JUDGED) &&
           offender->prefix.length != WEIR_NAME_LENGTH;
}

/* The cursor passes a jail's bans as it makes them, so one that has merely expired is not seen. */
static int on_change(const struct weir_ban *ban, void *data)
{
    struct weir_judge *judge = data;

    for (size_t i = 0; !ban->expires && !*ban->origin && i < judge->state.jails.count; i++) {
        const struct weir_jail_state *jail = &judge->state.items[i];
        struct weir_offender *offender = strcmp(jail->settings->name, ban->jail)
                                             ? NULL
                                             : weir_tally_find(&jail->tally, &ban->prefix);

        if (has_stored_ban(offender))
            forgive(judge, jail, offender);
    }
    return 0;
}

static int mark_listed(const struct weir_ban *ban, void *tally)
{
    struct weir_offender *offender = weir_tally_find(tally, &ban->prefix);

    if (offender)
        offender->marks |= WEIR_MARK_LISTED;
    return 0;
}

/* Where the log has a gap, a ban that is gone before its time was lifted. */
static int forgive_missing(struct weir_judge *judge, struct weir_jail_state *jail)
{
    const struct weir_ban_filter filter = {.jail = jail->settings->name, .origin = ""};
    struct weir_error ignored;
    int result = jail->tally.count
                     ? weir_bans_list(judge->bans, &filter, mark_listed, &jail->tally, &ignored)
                     : 0;
    uint32_t now = weir_seconds(weir_unix_ms());

    for (size_t i = 0; i < jail->tally.count; i++) {
        struct weir_offender *offender = &jail->tally.items[i];
        bool listed = offender->marks & WEIR_MARK_LISTED;

        offender->marks &= ~WEIR_MARK_LISTED;
        if (result >= 0 && !listed && has_stored_ban(offender) && offender->banned_until > now)
            forgive(judge, jail, offender);
    }
    return result;
}

void weir_judge_forgive(struct weir_judge *judge)
{
    const char *saved = json_string_value(
        json_object_get(json_object_get(judge->state.positions, CURSOR_KEY), CURSOR_NAME));
    int64_t before = saved ? strtoll(saved, NULL, 10) : -1, cursor = before;
    struct weir_error ignored;
    char text[24];

    judge->lifts_read = true;
    if (!judge->bans)
        return;

    int result = weir_bans_changes(judge->bans, &cursor, on_change, judge, &ignored);
    bool gap = result == 0;

    for (size_t i = 0; gap && result >= 0 && i < judge->state.jails.count; i++)
        result = forgive_missing(judge, &judge->state.items[i]);
    /* After a failure, the next call reads the same changes. */
    if (result < 0 || cursor == before)
        return;
    snprintf(text, sizeof(text), "%" PRId64, cursor);
    weir_state_position(&judge->state, CURSOR_KEY, CURSOR_NAME, text);
}
