// SPDX-License-Identifier: GPL-2.0-only
/* In the daemon: restores bans, reclaims expired ones, and follows interfaces as they come and go.
 */
#include "core/part.h"
#include "ban/ban.h"
#include "ban/settings.h"
#include "core/log.h"
#include "core/text.h"

#include <string.h>

#define TEND_US 500000

struct keeper {
    const struct weir_daemon *daemon;
    struct weir_bans *bans;
    sd_event_source *timer;
    struct weir_error trouble;
};

static int check(const struct weir_settings *settings, struct weir_error *error)
{
    struct weir_ban_settings own;
    int result = weir_ban_settings_read(settings, &own, error);

    free(own.allow.list.items);
    if (result < 0 || own.given)
        return result < 0 ? result : 1;
    return weir_node_get(settings->tree, "jails") || weir_node_get(settings->tree, "fleet")
               ? WEIR_PART_SERVES
               : 0;
}

static void note(struct keeper *keeper, int result, const struct weir_error *error)
{
    if (result < 0 && strcmp(error->text, keeper->trouble.text) != 0)
        weir_log(WEIR_LOG_WARNING, "%s", error->text);
    keeper->trouble = result < 0 ? *error : (struct weir_error){""};
}

static int on_timer(sd_event_source *source, uint64_t now, void *data)
{
    struct keeper *keeper = data;
    struct weir_error error;
    int result = weir_bans_tend(keeper->bans, &error);

    note(keeper, result, &error);
    sd_event_source_set_time_relative(source, result >= WEIR_BAN_BATCH ? 0 : TEND_US);
    return sd_event_source_set_enabled(source, SD_EVENT_ONESHOT);
}

static int reload(void *state, struct weir_error *error)
{
    struct keeper *keeper = state;
    struct weir_bans *fresh;
    int result = weir_bans_open(keeper->daemon->settings, &fresh, error);

    if (result < 0)
        return result;
    weir_bans_close(keeper->bans);
    keeper->bans = fresh;
    result = weir_bans_restore(fresh, error);
    /* At boot, the interface may come later. */
    if (result == -ENETDOWN)
        note(keeper, result, error);
    return result == -ENETDOWN ? 0 : result;
}

static void stop(void *state)
{
    struct keeper *keeper = state;

    sd_event_source_disable_unref(keeper->timer);
    weir_bans_close(keeper->bans);
    free(keeper);
}

static int start(const struct weir_daemon *daemon, void **state, struct weir_error *error)
{
    struct keeper *keeper = *state = calloc(1, sizeof(*keeper));

    if (!keeper)
        return weir_fail(error, ENOMEM, "out of memory");
    keeper->daemon = daemon;

    int result = reload(keeper, error);

    if (!result && sd_event_add_time_relative(daemon->loop, &keeper->timer, CLOCK_MONOTONIC,
                                              TEND_US, 0, on_timer, keeper) < 0)
        result = weir_fail(error, ENOMEM, "out of memory");
    if (result < 0)
        stop(keeper);
    return result;
}

static json_t *status(void *state)
{
    struct keeper *keeper = state;
    struct weir_error error;
    json_t *found = weir_bans_status(keeper->bans, &error);

    return found ? found
                 : json_pack("{s:b, s:o}", "active", false, "reason", weir_json_text(error.text));
}

const struct weir_part weir_ban_part = {.name = "ban",
                                        .check = check,
                                        .start = start,
                                        .reload = reload,
                                        .stop = stop,
                                        .status = status};
