// SPDX-License-Identifier: GPL-2.0-only
/* weir.ban and the allow list are kept in the store, so that a process that was started with older
 * settings cannot undo newer ones. */
#include "parts/ban/sync/handle.h"

#include "core/log.h"
#include "core/state_file.h"

#include <string.h>

#define RETRY_MS 60000

int weir_bans_read_stored_settings(struct weir_bans *bans, struct weir_error *error)
{
    int64_t token = weir_store_state(bans->store)->settings_token;

    if (token == bans->settings_token)
        return 0;

    int result = weir_store_read_setup(bans->store, &bans->setup, error);

    if (!result)
        result = weir_store_read_allowed(
            bans->store, WEIR_ALLOW_SETTINGS | WEIR_ALLOW_COMMAND | WEIR_ALLOW_TIMED,
            &bans->allowed, error);
    bans->settings_token = result ? 0 : token;
    bans->configured = false;
    return result;
}

static int put_allowed(struct weir_store *store, const struct weir_prefix_set *these,
                       const struct weir_prefix_set *but, enum weir_allow_source source,
                       bool allowed, struct weir_error *error)
{
    int result = 0;

    for (size_t i = 0; !result && i < these->list.count; i++) {
        if (!weir_prefix_set_has(but, &these->list.items[i]))
            result = weir_store_allow(store, &these->list.items[i], source, allowed, error);
    }
    return result;
}

int weir_bans_commit_settings(struct weir_bans *bans, int result, bool was_in_sync,
                              struct weir_error *error)
{
    result = weir_store_finish(bans->store, result, error);
    if (!result)
        result = weir_bans_read_stored_settings(bans, error);
    if (!result && was_in_sync)
        weir_bans_mark_synced(bans);
    return result < 0 ? result : weir_bans_sync_if_loaded(bans, error);
}

/* Returns 1 if anything differed. */
static int put_settings(struct weir_bans *bans, struct weir_error *error)
{
    const struct weir_ban_settings *settings = &bans->settings;
    int64_t token = weir_store_state(bans->store)->settings_token;
    struct weir_prefix_set stored = {0};
    int result = weir_store_read_allowed(bans->store, WEIR_ALLOW_SETTINGS, &stored, error);
    struct weir_ban_setup setup = settings->setup;
    /* A salvaged store has lost its setup, and with it the name of the file that gave these. */
    bool foreign = !settings->given && !bans->setup.capacity && stored.list.count;

    setup.source = foreign ? UINT64_MAX : setup.source;
    if (!result)
        result =
            put_allowed(bans->store, &settings->allow, &stored, WEIR_ALLOW_SETTINGS, true, error);
    if (!result && !foreign)
        result =
            put_allowed(bans->store, &stored, &settings->allow, WEIR_ALLOW_SETTINGS, false, error);
    if (!result && memcmp(&setup, &bans->setup, sizeof(bans->setup)) != 0)
        result = weir_store_put_setup(bans->store, &setup, error);
    free(stored.list.items);
    return result < 0 ? result : token != weir_store_state(bans->store)->settings_token;
}

int weir_bans_adopt_settings(struct weir_bans *bans, struct weir_error *error)
{
    const uint64_t *emptied = bans->settings.emptied, stored = bans->setup.source;

    /* A command that was given another file, a broken one or none must not empty the allow list. */
    if (!bans->settings.given && bans->setup.capacity &&
        (!stored || (stored != emptied[0] && stored != emptied[1])))
        return 0;
    /* A salvaged store may have newer settings from the same file. */
    if (bans->adopted && bans->setup.capacity && bans->settings.setup.source == bans->setup.source)
        return 0;

    bool in_sync = weir_bans_in_sync(bans);
    int result = put_settings(bans, error);

    if (result > 0 && bans->maps.control && bans->settings.setup.attach != bans->setup.attach)
        result = weir_ban_detach_all(bans->folder, error) < 0 ? -EIO : 1;
    return result ? weir_bans_commit_settings(bans, result, in_sync, error) : 0;
}

int weir_bans_put_timed(struct weir_bans *bans, struct weir_error *error)
{
    const struct weir_prefix_set *wanted = &bans->timed.prefixes;
    int64_t token = weir_store_state(bans->store)->settings_token;
    struct weir_prefix_set stored = {0};
    char path[PATH_MAX];

    if (!bans->timed_file.count &&
        !weir_address_list_add_file(&bans->timed_file,
                                    weir_state_path(bans->state_dir, WEIR_ALLOW_FILE, path),
                                    WEIR_ENTRY_OPTIONAL_FILE))
        return weir_fail(error, ENOMEM, "out of memory");

    int result = weir_address_set_fill(&bans->timed, &bans->timed_file, bans->state_dir, error);

    if (!result)
        result = weir_store_read_allowed(bans->store, WEIR_ALLOW_TIMED, &stored, error);
    if (!result)
        result = put_allowed(bans->store, wanted, &stored, WEIR_ALLOW_TIMED, true, error);
    if (!result)
        result = put_allowed(bans->store, &stored, wanted, WEIR_ALLOW_TIMED, false, error);
    free(stored.list.items);
    return result < 0 ? result : token != weir_store_state(bans->store)->settings_token;
}

void weir_bans_follow_timed(struct weir_bans *bans)
{
    bool in_sync = weir_bans_in_sync(bans);
    struct weir_error error;

    if (bans->offered &&
        !weir_address_set_is_stale(&bans->timed, &bans->timed_file, bans->state_dir))
        return;

    int result = weir_bans_put_timed(bans, &error);

    if (!result || weir_bans_commit_settings(bans, result, in_sync, &error) == 0)
        return;
    weir_log(WEIR_LOG_WARNING, "the allow list stays as it was: %s", error.text);
    bans->timed.until = weir_unix_ms() + RETRY_MS;
}
