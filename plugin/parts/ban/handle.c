// SPDX-License-Identifier: GPL-2.0-only
/* Opening and locking, and the settings that are kept in the store. */
#include "parts/ban/handle.h"

#include "core/bpf.h"
#include "core/db/reserve.h"
#include "suricata/offload/settings.h"

#include <fcntl.h>
#include <string.h>
#include <sys/inotify.h>

/* Detaching is the way out, so it then goes on without the lock. */
#define DETACH_WAIT_SECONDS 3
#define OPEN_WAIT_SECONDS 0.5

static void name_folder(const struct weir_settings *settings, char folder[PATH_MAX])
{
    snprintf(folder, PATH_MAX, "%.4000s/ban", settings->pin_dir);
}

static int read_stored_settings(struct weir_bans *bans, struct weir_error *error)
{
    int64_t token = weir_store_state(bans->store)->settings_token;

    if (token == bans->settings_token)
        return 0;

    int result = weir_store_read_setup(bans->store, &bans->setup, error);

    if (!result)
        result = weir_store_read_allowed(bans->store, WEIR_ALLOW_SETTINGS | WEIR_ALLOW_COMMAND,
                                         &bans->allowed, error);
    bans->settings_token = result ? 0 : token;
    bans->settled = false;
    return result;
}

static int put_allowed(struct weir_store *store, const struct weir_prefix_set *these,
                       const struct weir_prefix_set *but, bool allowed, struct weir_error *error)
{
    int result = 0;

    for (size_t i = 0; !result && i < these->list.count; i++) {
        if (!weir_prefix_set_has(but, &these->list.items[i]))
            result =
                weir_store_allow(store, &these->list.items[i], WEIR_ALLOW_SETTINGS, allowed, error);
    }
    return result;
}

/* Ends a transaction that changed no ban, and so needs no rebuild. */
static int finish_settings(struct weir_bans *bans, int result, bool was_in_step,
                           struct weir_error *error)
{
    result = weir_store_finish(bans->store, result, error);
    if (!result)
        result = read_stored_settings(bans, error);
    if (!result && was_in_step)
        weir_bans_mark(bans);
    return result < 0 ? result : weir_bans_keep_up(bans, error);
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
        result = put_allowed(bans->store, &settings->allow, &stored, true, error);
    if (!result && !foreign)
        result = put_allowed(bans->store, &stored, &settings->allow, false, error);
    if (!result && memcmp(&setup, &bans->setup, sizeof(bans->setup)) != 0)
        result = weir_store_put_setup(bans->store, &setup, error);
    free(stored.list.items);
    return result < 0 ? result : token != weir_store_state(bans->store)->settings_token;
}

static int adopt_settings(struct weir_bans *bans, struct weir_error *error)
{
    const uint64_t *emptied = bans->settings.emptied, stored = bans->setup.source;

    /* A command that was given another file, a broken one or none must not empty the allow list. */
    if (!bans->settings.given && bans->setup.capacity &&
        (!stored || (stored != emptied[0] && stored != emptied[1])))
        return 0;
    /* A salvaged store may have newer settings from the same file. */
    if (bans->adopted && bans->setup.capacity && bans->settings.setup.source == bans->setup.source)
        return 0;

    bool in_step = weir_bans_in_step(bans);
    int result = put_settings(bans, error);

    if (result > 0 && bans->maps.control && bans->settings.setup.attach != bans->setup.attach)
        result = weir_ban_detach_all(bans->folder, error) < 0 ? -EIO : 1;
    return result ? finish_settings(bans, result, in_step, error) : 0;
}

int weir_bans_lock(struct weir_bans *bans, struct weir_error *error)
{
    WEIR_CLOSE int lock = weir_ban_lock_take(bans->state_dir, &bans->wait, error);
    const void *control = bans->maps.control;
    ino_t pin = bans->maps.pin.st_ino;
    int result;

    if (lock < 0)
        return lock;
    weir_maps_follow(&bans->maps, bans->folder);
    /* Another process may have pruned it. */
    bans->maps.known_scope = 0;
    bans->settled &= bans->maps.control == control && bans->maps.pin.st_ino == pin;
    if ((result = weir_bans_open_store(bans, error)) < 0 ||
        (result = weir_store_read_state(bans->store, error)) < 0 ||
        (result = read_stored_settings(bans, error)) < 0 ||
        (result = weir_bans_follow_clock(bans, error)) < 0)
        return result;
    if (!bans->offered && (result = adopt_settings(bans, error)) < 0)
        return result;
    bans->offered = bans->adopted = true;
    return weir_take_fd(&lock);
}

static int first_lock(struct weir_bans *bans, struct weir_error *error)
{
    int lock, tries = 0;

    do
        lock = weir_bans_lock(bans, error);
    while (weir_bans_again(bans, lock, true, &tries, error));
    return lock;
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
    bans->survey.watch = -1;
    bans->mirrors = weir_offload_settings_of(settings).mirror;
    memcpy(bans->state_dir, settings->state_dir, PATH_MAX);
    name_folder(settings, bans->folder);
    bans->eve = weir_eve_open(settings);
    weir_ban_settings_read(settings, &bans->settings, &bans->fault);

    WEIR_CLOSE int lock =
        bans->eve ? first_lock(bans, error) : weir_fail(error, ENOMEM, "out of memory");

    if (lock < 0 && lock != -ENOLCK) {
        weir_bans_close(bans);
        return lock;
    }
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
    weir_survey_free(&bans->survey);
    weir_eve_close(bans->eve);
    free(bans->settings.allow.list.items);
    free(bans->allowed.list.items);
    free(bans);
}

int weir_bans_check_settings(const struct weir_bans *bans, struct weir_error *error)
{
    return *bans->fault.text ? weir_fail(error, EINVAL, "%s", bans->fault.text) : 0;
}

int weir_bans_detach(const struct weir_settings *settings, struct weir_error *error)
{
    struct weir_lock_wait wait = {.seconds = DETACH_WAIT_SECONDS};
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

static int check_allow(struct weir_bans *bans, const struct weir_prefix *prefix, bool allowed,
                       size_t added, struct weir_error *error)
{
    bool listed = weir_prefix_set_has(&bans->allowed, prefix);
    char text[WEIR_PREFIX_SIZE];

    weir_prefix_text(prefix, text);
    if (allowed && !listed && bans->allowed.list.count + added >= WEIR_ALLOW_MAX)
        return weir_fail(error, E2BIG, "%s: the allow list is full, with %d entries", text,
                         WEIR_ALLOW_MAX);
    if (!allowed && weir_prefix_set_has(&bans->settings.allow, prefix))
        return weir_fail(error, EPERM, "%s is in weir.ban.allow; take it out of the settings",
                         text);
    if (!allowed && !listed)
        return weir_fail(error, ENOENT, "%s is not on the allow list", text);
    return allowed && !listed;
}

/* Prefixes before *reported were judged by an earlier try. */
static int allow(struct weir_bans *bans, const struct weir_prefix_set *prefixes, bool allowed,
                 weir_ban_refusal *refused, void *data, size_t *reported, struct weir_error *error)
{
    WEIR_CLOSE int lock = weir_bans_lock(bans, error);
    size_t added = 0;
    int result = 0;

    if (lock < 0)
        return lock;

    bool in_step = weir_bans_in_step(bans);

    for (size_t i = 0; !result && i < prefixes->list.count; i++) {
        const struct weir_prefix *prefix = &prefixes->list.items[i];
        struct weir_error why;
        int verdict = check_allow(bans, prefix, allowed, added, &why);

        added += verdict > 0;
        if (verdict >= 0)
            result = weir_store_allow(bans->store, prefix, WEIR_ALLOW_COMMAND, allowed, error);
        else if (i >= *reported)
            refused(i, verdict, why.text, data);
        *reported = WEIR_MAX(*reported, i + 1);
    }
    return finish_settings(bans, result, in_step, error);
}

int weir_bans_allow(struct weir_bans *bans, const struct weir_prefix_set *prefixes, bool allowed,
                    weir_ban_refusal *refused, void *data, struct weir_error *error)
{
    size_t reported = 0;
    int result, tries = 0;

    do
        result = allow(bans, prefixes, allowed, refused, data, &reported, error);
    while (weir_bans_again(bans, result, true, &tries, error));
    return result;
}

const struct weir_prefixes *weir_bans_allowed(const struct weir_bans *bans)
{
    return &bans->allowed.list;
}

uint32_t weir_bans_capacity(const struct weir_bans *bans)
{
    return bans->adopted ? bans->setup.capacity : bans->settings.setup.capacity;
}

/* Each writer touches the lock's file, and weir_bans_changes() waits for it to finish. */
int weir_bans_watch(const struct weir_bans *bans, struct weir_error *error)
{
    WEIR_CLOSE int fd = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);

    if (fd < 0 || inotify_add_watch(fd, bans->state_dir, IN_ATTRIB) < 0)
        return weir_fail_errno(error, "cannot watch %s", bans->state_dir);
    return weir_take_fd(&fd);
}

void weir_bans_announce(int lock)
{
    futimens(lock, NULL);
}

int weir_bans_changes(struct weir_bans *bans, int64_t *cursor, weir_ban_visitor *visit, void *data,
                      struct weir_error *error)
{
    WEIR_CLOSE int lock = weir_bans_lock(bans, error);
    int result = lock < 0 ? lock : weir_store_changes(bans->store, cursor, visit, data, error);

    return weir_bans_note(bans, result, error);
}

int weir_bans_stepped(struct weir_bans *bans, int64_t *sum_ms, struct weir_error *error)
{
    WEIR_CLOSE int lock = first_lock(bans, error);

    if (lock >= 0)
        *sum_ms = weir_store_state(bans->store)->stepped_ms;
    return WEIR_MIN(lock, 0);
}
