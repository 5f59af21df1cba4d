// SPDX-License-Identifier: GPL-2.0-only
/* As in fail2ban, lifting a ban clears the address's record in that jail. Any process may lift one,
 * also while the daemon is down, so the jails read the ban store's log of changes. */
#include "parts/jail/failure_counter.h"

#include <inttypes.h>
#include <string.h>

/* The place in that log is saved among the sources' positions. */
#define CURSOR_KEY "bans"
#define CURSOR_NAME "changes"

/* banned_at stays, so that lines from before the ban do not count again. */
static void clear_history(struct weir_failure_counter *counter, const struct weir_jail_state *jail,
                          struct weir_offender *offender)
{
    offender->bans = 0;
    offender->banned_until = offender->banned_at;
    memset(offender->counts, 0, sizeof(offender->counts));
    weir_state_log_offender(&counter->state.log, jail->settings->name, offender);
}

/* The ban of an offender that reached maxretry in this round may not be stored yet. */
static bool has_stored_ban(const struct weir_offender *offender)
{
    return offender && offender->bans && !offender->dry &&
           !(offender->marks & WEIR_MARK_AT_MAXRETRY) &&
           offender->prefix.length != WEIR_NAME_LENGTH;
}

/* The cursor passes a jail's bans as it makes them, so one that has merely expired is not seen. */
static int on_change(const struct weir_ban *ban, void *data)
{
    struct weir_failure_counter *counter = data;

    for (size_t i = 0; !ban->expires && !*ban->origin && i < counter->state.jails.count; i++) {
        const struct weir_jail_state *jail = &counter->state.items[i];
        struct weir_offender *offender = strcmp(jail->settings->name, ban->jail)
                                             ? NULL
                                             : weir_offenders_find(&jail->offenders, &ban->prefix);

        if (has_stored_ban(offender))
            clear_history(counter, jail, offender);
    }
    return 0;
}

static int mark_listed(const struct weir_ban *ban, void *offenders)
{
    struct weir_offender *offender = weir_offenders_find(offenders, &ban->prefix);

    if (offender)
        offender->marks |= WEIR_MARK_LISTED;
    return 0;
}

/* Where the log has a gap, a ban that is gone before its time was lifted. */
static int clear_missing(struct weir_failure_counter *counter, struct weir_jail_state *jail)
{
    const struct weir_ban_filter filter = {.jail = jail->settings->name, .origin = ""};
    struct weir_error ignored;
    int result = jail->offenders.count ? weir_bans_list(counter->bans, &filter, mark_listed,
                                                        &jail->offenders, &ignored)
                                       : 0;
    uint32_t now = weir_seconds(weir_unix_ms());

    for (size_t i = 0; i < jail->offenders.count; i++) {
        struct weir_offender *offender = &jail->offenders.items[i];
        bool listed = offender->marks & WEIR_MARK_LISTED;

        offender->marks &= ~WEIR_MARK_LISTED;
        if (result >= 0 && !listed && has_stored_ban(offender) && offender->banned_until > now)
            clear_history(counter, jail, offender);
    }
    return result;
}

void weir_clear_unbanned(struct weir_failure_counter *counter)
{
    const char *saved = json_string_value(
        json_object_get(json_object_get(counter->state.positions, CURSOR_KEY), CURSOR_NAME));
    int64_t before = saved ? strtoll(saved, NULL, 10) : -1, cursor = before;
    struct weir_error ignored;
    char text[24];

    counter->unbans_read = true;
    if (!counter->bans)
        return;

    int result = weir_bans_changes(counter->bans, &cursor, on_change, counter, &ignored);
    bool gap = result == 0;

    for (size_t i = 0; gap && result >= 0 && i < counter->state.jails.count; i++)
        result = clear_missing(counter, &counter->state.items[i]);
    /* After a failure, the next call reads the same changes. */
    if (result < 0 || cursor == before)
        return;
    snprintf(text, sizeof(text), "%" PRId64, cursor);
    weir_jails_state_position(&counter->state, CURSOR_KEY, CURSOR_NAME, text);
}
