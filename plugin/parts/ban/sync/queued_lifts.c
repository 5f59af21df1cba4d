// SPDX-License-Identifier: GPL-2.0-only
/* The way out while the lock's holder is stopped. The store can then be read but not written, so
 * the bans leave the kernel at once, and a file tells the next holder to remove them too. */
#include "parts/ban/sync/selection.h"

#include "core/log.h"
#include "core/state_file.h"
#include "parts/ban/blocklist.h"
#include "parts/ban/kernel/port_scope.h"
#include "parts/ban/store/lock.h"

#include <dirent.h>
#include <fcntl.h>
#include <string.h>
#include <sys/file.h>

#define FOLDER "lifts"
#define SUFFIX ".1" /* the format's version */

struct queueing {
    struct weir_bans *bans;
    struct weir_ban_selection selection;
    FILE *file;
    int count;
    const char *folder;
    struct weir_lock_wait turn;
};

/* Commands that lift at once take turns by the folder's own lock, since each rewrites all of a
 * prefix's bans. One that is stopped in its turn holds up no other for long. */
static int lift_in_kernel(struct queueing *queueing, const struct weir_ban *ban)
{
    struct weir_maps *maps = &queueing->bans->maps;
    struct weir_chain before, after;
    struct weir_error ignored;
    WEIR_CLOSE int turn = weir_ban_lock_take(queueing->folder, &queueing->turn, &ignored);

    weir_maps_get(maps, &ban->prefix, &before);
    after = before;
    weir_chain_remove(&after, ban->jail, weir_ban_scope_key(ban));
    return weir_maps_put(maps, &ban->prefix, &after, &before, queueing->selection.error);
}

static int queue_ban(const struct weir_ban *ban, void *data)
{
    struct queueing *queueing = data;

    if (!weir_ban_selection_fits(&queueing->selection, ban))
        return 0;

    json_auto_t *object = weir_ban_json(ban);

    if (json_dumpf(object, queueing->file, JSON_COMPACT) < 0 || fputc('\n', queueing->file) < 0)
        return weir_fail_errno(queueing->selection.error, "cannot note a lifted ban");
    queueing->count++;
    return queueing->bans->maps.control ? lift_in_kernel(queueing, ban) : 0;
}

static int queue_all(struct queueing *queueing, const struct weir_ban_filter *filters, size_t count,
                     bool *found, struct weir_error *error)
{
    struct weir_store *store;
    int result = weir_store_open_to_read(queueing->bans->state_dir, &store, error);

    for (size_t i = 0; result >= 0 && i < count; i++) {
        struct weir_ban_filter filter = weir_ban_selection_narrow(&queueing->selection, filters[i]);
        int before = queueing->count;

        result = weir_store_list(store, &filter, NULL, weir_unix_ms(), queue_ban, queueing, error);
        if (found)
            found[i] |= queueing->count > before;
    }
    weir_store_close(store);
    return result;
}

int weir_bans_queue_lifts(struct weir_bans *bans, const struct weir_ban_filter *filters,
                          size_t count, bool *found, struct weir_error *error)
{
    char folder[PATH_MAX], draft[PATH_MAX], path[PATH_MAX];

    weir_state_path(bans->state_dir, FOLDER, folder);
    snprintf(draft, sizeof(draft), "%.4000s/XXXXXXXX", folder);

    int fd = weir_make_folders(folder, 0700) ? -1 : mkstemp(draft);
    WEIR_FCLOSE FILE *file = fd < 0 ? NULL : fdopen(fd, "w");
    struct queueing queueing = {.bans = bans,
                                .selection.error = error,
                                .file = file,
                                .folder = folder,
                                .turn.seconds = WEIR_LOCK_WAY_OUT_SECONDS};

    if (!file || flock(fd, LOCK_EX) < 0)
        return weir_fail_errno(error, "%s", folder);
    weir_maps_reopen(&bans->maps, bans->folder);
    snprintf(path, sizeof(path), "%.4080s" SUFFIX, draft);

    int result = queue_all(&queueing, filters, count, found, error);

    if (result >= 0 && queueing.count &&
        (fflush(file) || fsync(fileno(file)) || rename(draft, path)))
        result = weir_fail_errno(error, "%s", path);
    unlink(draft);
    /* The maps may now lack bans that the store keeps. */
    if (result < 0 && bans->maps.control)
        bans->maps.control->token = 0;
    return result < 0 ? result : queueing.count;
}

static bool is_whole(const char *path)
{
    const char *dot = strrchr(path, '.');

    return dot && !strcmp(dot, SUFFIX);
}

/* A draft is locked for as long as its command runs. */
static bool is_abandoned(const char *draft)
{
    WEIR_CLOSE int fd = open(draft, O_RDONLY | O_NONBLOCK | O_CLOEXEC);

    return fd >= 0 && !flock(fd, LOCK_SH | LOCK_NB);
}

/* False if no file waits. */
static bool find_file(const struct weir_bans *bans, char path[PATH_MAX])
{
    char folder[PATH_MAX];
    DIR *files = opendir(weir_state_path(bans->state_dir, FOLDER, folder));
    bool found = false;

    for (const struct dirent *entry; files && !found && (entry = readdir(files));) {
        snprintf(path, PATH_MAX, "%.3800s/%s", folder, entry->d_name);
        found = strchr(entry->d_name, '.') ? is_whole(path) : is_abandoned(path);
    }
    if (files)
        closedir(files);
    return found;
}

bool weir_bans_has_queued_lifts(const struct weir_bans *bans)
{
    char path[PATH_MAX];

    return find_file(bans, path);
}

static int remove_batch(struct queueing *queueing, struct weir_error *error)
{
    int result = weir_bans_remove_selected(queueing->bans, &queueing->selection, false, error);

    weir_ban_selection_free(&queueing->selection);
    queueing->selection = (struct weir_ban_selection){.error = error};
    return WEIR_MIN(result, 0);
}

static int take_ban(size_t line, const struct weir_ban *ban, void *data, struct weir_error *error)
{
    int result = weir_ban_select(ban, &((struct queueing *)data)->selection);

    return result > 0 ? remove_batch(data, error) : result;
}

static void complain(size_t line, const char *why, void *data)
{
    weir_log(WEIR_LOG_WARNING, "the note of a lifted ban is damaged, so it may return: %s", why);
}

static int apply_file(struct weir_bans *bans, const char *path, struct weir_error *error)
{
    struct queueing queueing = {.bans = bans, .selection.error = error};
    const struct weir_blocklist_reader reader = {&(struct weir_ban){.jail = ""}, take_ban, complain,
                                                 &queueing};
    WEIR_FCLOSE FILE *file = fopen(path, "re");
    int result =
        file ? weir_blocklist_read(&reader, file, path, error) : weir_fail_errno(error, "%s", path);

    if (result == -EILSEQ)
        complain(0, error->text, NULL);
    if (result >= 0 || result == -EILSEQ)
        result = remove_batch(&queueing, error);
    weir_ban_selection_free(&queueing.selection);
    weir_ban_lock_notify(bans->lock);
    return result;
}

int weir_bans_apply_queued_lifts(struct weir_bans *bans, struct weir_error *error)
{
    char path[PATH_MAX];
    int result = 0;

    while (!result && find_file(bans, path)) {
        bool whole = is_whole(path);

        /* A command that was cut off has taken bans out of the maps that the store keeps. */
        if (!whole && bans->maps.control)
            bans->maps.control->token = 0;
        if ((result = weir_bans_sync_if_loaded(bans, error)) < 0)
            return result;
        if (whole)
            result = apply_file(bans, path, error);
        if (!result && unlink(path) < 0)
            result = weir_fail_errno(error, "%s", path);
    }
    return result;
}
