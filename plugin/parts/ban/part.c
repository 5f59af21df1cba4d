// SPDX-License-Identifier: GPL-2.0-only
/* In the daemon: restores bans, reclaims expired ones, and follows interfaces as they come and go.
 */
#include "core/part.h"
#include "core/log.h"
#include "core/text.h"
#include "parts/ban/ban.h"
#include "parts/ban/settings.h"

#include <string.h>

#define TEND_US 500000
#define LOCK_WAIT_SECONDS 0.5

struct keeper {
    const struct weir_daemon *daemon;
    struct weir_bans *bans;
    sd_event_source *timer;
    struct weir_error trouble;
    bool restored;  /* since the settings were taken */
    json_t *status; /* the latest, for while the lock is taken */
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
    if (result == -ENOLCK && !weir_bans_finds_lock_taken(keeper->bans, WEIR_LOCK_LONG_SECONDS))
        return;
    if (result < 0 && strcmp(error->text, keeper->trouble.text) != 0)
        weir_log(WEIR_LOG_WARNING, "%s", error->text);
    keeper->trouble = result < 0 ? *error : (struct weir_error){""};
}

static int restore(struct keeper *keeper, struct weir_error *error)
{
    int result = weir_bans_restore(keeper->bans, error);

    keeper->restored = result != -ENOLCK;
    return result;
}

static int on_timer(sd_event_source *source, uint64_t now, void *data)
{
    struct keeper *keeper = data;
    struct weir_error error;
    int result = keeper->restored ? weir_bans_tend(keeper->bans, &error) : restore(keeper, &error);

    note(keeper, result, &error);
    sd_event_source_set_time_relative(source, result >= WEIR_BAN_BATCH ? 0 : TEND_US);
    return sd_event_source_set_enabled(source, SD_EVENT_ONESHOT);
}

static int reload(void *state, struct weir_error *error)
{
    struct keeper *keeper = state;
    struct weir_bans *fresh;
    const struct weir_lock_wait wait = {.seconds = LOCK_WAIT_SECONDS};
    int result = weir_bans_open_waiting(keeper->daemon->settings, wait, &fresh, error);

    if (result < 0)
        return result;
    weir_bans_close(keeper->bans);
    keeper->bans = fresh;
    result = restore(keeper, error);
    if (result != -ENETDOWN && result != -ENOLCK)
        return result;
    /* At boot, the interface may come later. The timer tries again. */
    note(keeper, result, error);
    return 0;
}

static void stop(void *state)
{
    struct keeper *keeper = state;

    sd_event_source_disable_unref(keeper->timer);
    weir_bans_close(keeper->bans);
    json_decref(keeper->status);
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
    bool waits = !found && weir_bans_finds_lock_taken(keeper->bans, 0);

    if (!waits) {
        json_decref(keeper->status);
        keeper->status = found;
    }

    json_t *status = keeper->status ? json_copy(keeper->status) : json_object();

    if (!keeper->status ||
        (waits && weir_bans_finds_lock_taken(keeper->bans, WEIR_LOCK_LONG_SECONDS)))
        json_object_update_new(
            status, json_pack("{s:b, s:o}", "active", false, "reason", weir_json_text(error.text)));
    return status;
}

const struct weir_part weir_ban_part = {.name = "ban",
                                        .check = check,
                                        .start = start,
                                        .reload = reload,
                                        .stop = stop,
                                        .status = status};
