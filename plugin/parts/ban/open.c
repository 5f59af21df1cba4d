// SPDX-License-Identifier: GPL-2.0-only
/* API: opens and closes a handle, and detaches the program. */
#include "parts/ban/sync/handle.h"

#include "core/bpf.h"
#include "core/db/reserve.h"

#include <string.h>

#define OPEN_WAIT_SECONDS 0.5

static void name_folder(const struct weir_settings *settings, char folder[PATH_MAX])
{
    snprintf(folder, PATH_MAX, "%.4000s/ban", settings->pin_dir);
}

int weir_bans_open_waiting(const struct weir_settings *settings, struct weir_lock_wait wait,
                           struct weir_bans **opened, struct weir_error *error)
{
    struct weir_bans *bans = calloc(1, sizeof(*bans));

    *opened = NULL;
    if (!bans)
        return weir_fail(error, ENOMEM, "out of memory");
    weir_bpf_quiet();
    /* The thread that opens a handle may be the one that would end its wait. */
    bans->wait.seconds = wait.stop_fd > 0 ? OPEN_WAIT_SECONDS : wait.seconds;
    bans->wait.lifts_anyway = wait.lifts_anyway;
    bans->lock = bans->network.watch = -1;
    memcpy(bans->state_dir, settings->state_dir, PATH_MAX);
    name_folder(settings, bans->folder);
    bans->eve = weir_eve_open(settings);
    weir_ban_settings_read(settings, &bans->settings, &bans->settings_error);

    int result = bans->eve ? weir_bans_with_lock(bans, WEIR_RETRY_WITH_RESERVE, NULL, NULL, error)
                           : weir_fail(error, ENOMEM, "out of memory");

    if (result < 0 && result != -ENOLCK) {
        weir_bans_close(bans);
        return result;
    }
    wait.since = bans->wait.since;
    bans->wait = wait;
    *opened = bans;
    return 0;
}

int weir_bans_open(const struct weir_settings *settings, struct weir_bans **bans,
                   struct weir_error *error)
{
    return weir_bans_open_waiting(settings, (struct weir_lock_wait){0}, bans, error);
}

bool weir_bans_finds_lock_taken(const struct weir_bans *bans, double seconds)
{
    return bans->wait.since > 0 && weir_monotonic_seconds() - bans->wait.since >= seconds;
}

void weir_bans_close(struct weir_bans *bans)
{
    struct weir_error ignored;

    if (!bans)
        return;
    weir_store_close(bans->store);
    if (bans->store)
        weir_reserve_fill(bans->state_dir, &ignored);
    weir_maps_close(&bans->maps);
    weir_host_network_free(&bans->network);
    weir_eve_close(bans->eve);
    weir_ban_settings_free(&bans->settings);
    weir_address_list_free(&bans->timed_file);
    weir_address_set_free(&bans->timed);
    free(bans->allowed.list.items);
    free(bans);
}

int weir_bans_check_settings(const struct weir_bans *bans, struct weir_error *error)
{
    return *bans->settings_error.text ? weir_fail(error, EINVAL, "%s", bans->settings_error.text)
                                      : 0;
}

int weir_bans_detach(const struct weir_settings *settings, struct weir_error *error)
{
    struct weir_lock_wait wait = {.seconds = WEIR_LOCK_WAY_OUT_SECONDS};
    WEIR_CLOSE int lock = weir_ban_lock_take(settings->state_dir, &wait, error);
    char folder[PATH_MAX];

    weir_bpf_quiet();
    name_folder(settings, folder);

    bool found = access(folder, F_OK) == 0;
    int result = lock == -EACCES ? lock : weir_ban_detach_all(folder, error);

    if (result < 0)
        return result;
    weir_maps_unpin(folder);
    if (rmdir(folder) < 0 && errno != ENOENT)
        return weir_fail_errno(error, "cannot remove %s", folder);
    rmdir(settings->pin_dir);
    return found;
}

uint32_t weir_bans_capacity(const struct weir_bans *bans)
{
    return bans->adopted ? bans->setup.capacity : bans->settings.setup.capacity;
}
