// SPDX-License-Identifier: GPL-2.0-only
#include "sources/followed.h"

#include <string.h>
#include <sys/inotify.h>
#include <time.h>

/* How much of a new file's end is read, for the failures within findtime. */
#define FIRST_LOOK_BACK (16 << 20)
/* A file that turns up unchanged for this long was moved here, and its lines are old. */
#define STALE_SECONDS 60
#define RENAMED_SECONDS 600
#define DELETED_SECONDS 10

struct scan {
    struct weir_following *following;
    bool rotated;
    bool *glob_matched;
};

static void unite(struct weir_jail_set *set, const struct weir_jail_set *other)
{
    for (size_t i = 0; i < WEIR_COUNT(set->bits); i++)
        set->bits[i] |= other->bits[i];
}

static struct weir_followed *find(const struct weir_following *following, const struct stat *status)
{
    for (size_t i = 0; i < following->files.count; i++) {
        struct weir_followed *followed = &following->files.items[i];

        if (followed->file.inode == status->st_ino && followed->file.device == status->st_dev)
            return followed;
    }
    return NULL;
}

/* A short log's mark outgrows a copy that was made earlier, so the log itself is compared too. */
static bool is_copy(const struct weir_logfile *copy, const struct weir_logfile *file)
{
    struct weir_file_mark head;

    return weir_logfile_fits(copy, &file->former) || weir_logfile_fits(copy, &file->mark) ||
           (weir_logfile_head(copy, &head) && weir_logfile_fits(file, &head));
}

/* The file that this one is logrotate's copy of, by its name and its first bytes, if any. */
static const struct weir_logfile *original_of(const struct weir_following *following,
                                              const struct weir_logfile *copy, bool empty)
{
    for (size_t i = 0; i < following->files.count; i++) {
        const struct weir_logfile *file = &following->files.items[i].file;

        if (weir_is_rotated_name(copy->path, file->path) && (empty || is_copy(copy, file)))
            return file;
    }
    return NULL;
}

/* The latest file that had this one's name and is now deleted, as after `sed -i`. */
static const struct weir_logfile *replaced_by(const struct weir_following *following,
                                              const struct weir_logfile *copy)
{
    for (size_t i = following->files.count; i--;) {
        const struct weir_logfile *file = &following->files.items[i].file;
        struct stat status;

        if (file != copy && !strcmp(file->path, copy->path) && fstat(file->fd, &status) == 0 &&
            !status.st_nlink)
            return file;
    }
    return NULL;
}

static bool has_all(const struct weir_jail_set *set, const struct weir_jail_set *wanted)
{
    struct weir_jail_set both = *set;

    unite(&both, wanted);
    return !memcmp(&both, set, sizeof(both));
}

static bool same_head(const struct weir_file_mark *one, const struct weir_file_mark *other)
{
    return one->head_size == other->head_size && one->head_hash == other->head_hash;
}

/* How much of a file that begins so is read, or will be, in the original. */
static off_t length_in(const struct weir_logfile *original, const struct weir_file_mark *head)
{
    struct stat status;

    if (same_head(head, &original->mark) && fstat(original->fd, &status) == 0)
        return WEIR_MAX(original->mark.offset, status.st_size);
    return same_head(head, &original->former) ? original->former.offset : 0;
}

/* A new file that begins like another of its jails' files is a copy, under whatever name. */
static void recognize_copy(const struct weir_following *following, struct weir_followed *copy)
{
    struct weir_file_mark head;

    if (!weir_logfile_head(&copy->file, &head))
        return;
    for (size_t i = 0; !head.offset && i < following->files.count; i++) {
        const struct weir_followed *other = &following->files.items[i];

        if (other != copy && other->matching && has_all(&other->jails, &copy->jails))
            head.offset = length_in(&other->file, &head);
    }
    if (head.offset)
        copy->file.known = head;
}

static void place_new(const struct weir_following *following, struct weir_logfile *file, off_t size)
{
    const struct weir_logfile *replaced = replaced_by(following, file);
    bool edited = replaced && replaced->mark.head_size == WEIR_LOGFILE_HEAD &&
                  weir_logfile_fits(file, &replaced->mark);

    if (replaced)
        weir_stream_may_repeat(file->stream, replaced->stream);
    weir_logfile_seek(file, edited ? size : file->backlog_end - FIRST_LOOK_BACK);
}

/* Settles where a file without a stored position starts. A copy waits for its original's end. */
static bool place(const struct weir_following *following, struct weir_logfile *file)
{
    const struct weir_logfile *original;
    struct stat status;

    if (fstat(file->fd, &status) < 0)
        return false;
    original = original_of(following, file, status.st_size == 0);
    if (!original) {
        place_new(following, file, status.st_size);
        return true;
    }
    if (!weir_logfile_fits(file, &original->former)) {
        /* In case nothing shows any more that it is a copy, once the original is truncated. */
        if (weir_logfile_head(file, &file->known))
            file->known.offset = WEIR_MIN(original->mark.offset, status.st_size);
        return false;
    }
    file->mark = original->former;
    file->mark.offset = WEIR_MIN(file->mark.offset, status.st_size);
    file->resumed = true;
    if (!original->examined)
        file->backlog_end = status.st_size;
    return true;
}

/* A rotated file is of use only if it has been read in part. */
static bool is_unfinished(const struct weir_following *following, struct weir_followed *followed)
{
    struct weir_logfile *file = &followed->file;

    if (!followed->placed || (file->mark.head_size && !weir_logfile_fits(file, &file->mark)))
        followed->placed = original_of(following, file, false) && place(following, file);
    /* Now, since a copy with nothing left to read would never be saved. */
    if (followed->placed)
        weir_logfile_save(file, following->source);
    return followed->placed;
}

static bool succeeds_one_resumed(const struct weir_following *following, const char *path)
{
    for (size_t i = 0; i < following->files.count; i++) {
        const struct weir_logfile *file = &following->files.items[i].file;

        if (file->resumed && weir_is_rotated_name(file->path, path))
            return true;
    }
    return false;
}

/* False if no position is stored for it. */
static bool resume(struct weir_logfile *file, struct weir_source *source, const struct stat *status)
{
    char key[WEIR_LOGFILE_KEY_SIZE];

    if (weir_logfile_recall(file, source, &file->mark))
        return true;
    if (!json_object_get(weir_source_positions(source), weir_logfile_key(file, key)))
        return false;
    weir_source_damaged(source, key, file->path);
    weir_logfile_seek(file, status->st_size);
    weir_logfile_save(file, source);
    return true;
}

/* Takes over the descriptor unless it returns NULL. */
static struct weir_followed *add(const struct scan *scan, int fd, const struct stat *status,
                                 const char *path)
{
    struct weir_following *following = scan->following;
    bool old = !following->started || status->st_mtime < time(NULL) - STALE_SECONDS;
    struct weir_followed followed = {
        .file = {fd, status->st_dev, status->st_ino, strdup(path),
                 .backlog_end = old ? status->st_size : 0, .fresh = !old},
        .watch = -1,
        .due = true,
    };

    followed.placed = followed.file.path && resume(&followed.file, following->source, status);
    followed.file.resumed = followed.placed || succeeds_one_resumed(following, path);
    if (!followed.file.path || (scan->rotated && !is_unfinished(following, &followed)) ||
        !WEIR_PUSH(following->files, followed)) {
        free(followed.file.path);
        return NULL;
    }
    return &following->files.items[following->files.count - 1];
}

static void receive(void *context, const char *name, int fd)
{
    const struct scan *scan = context;
    struct weir_glob_match match = weir_globs_parse(name);
    struct weir_followed *followed = NULL;
    struct stat status;
    char *path;

    if (fstat(fd, &status) == 0 && !(followed = find(scan->following, &status)))
        followed = add(scan, fd, &status, match.path);
    if (!followed || followed->file.fd != fd)
        close(fd);
    if (!followed || (scan->rotated && followed->file.stream))
        return;
    unite(&followed->found_for, &scan->following->globs->items[match.glob].jails);
    followed->active_at = weir_monotonic_seconds();
    if (scan->rotated)
        return;
    scan->glob_matched[match.glob] = followed->matching = true;
    followed->watch = match.watch;
    if (strcmp(followed->file.path, match.path) != 0 && (path = strdup(match.path))) {
        weir_source_problem(scan->following->source, followed->file.path, NULL);
        free(followed->file.path);
        followed->file.path = path;
    }
}

/* A file has one stream for all the jails that have found it, by whatever globs. */
static void open_streams(struct weir_following *following)
{
    following->served = (struct weir_jail_set){0};
    for (size_t i = 0; i < following->files.count; i++) {
        struct weir_followed *followed = &following->files.items[i];
        struct weir_logfile *file = &followed->file;

        if (!file->stream ||
            memcmp(&followed->jails, &followed->found_for, sizeof(followed->jails)) != 0) {
            if (file->stream)
                weir_stream_close(file->stream);
            followed->jails = followed->found_for;
            file->stream = weir_stream_open(following->source, &followed->jails);
        }
        unite(&following->served, &followed->jails);
    }
}

static int request(struct scan *scan)
{
    struct weir_source *source = scan->following->source;
    struct weir_error error;
    int result = weir_source_open(source, scan->rotated ? WEIR_GLOBS_ROTATED : WEIR_GLOBS_MATCHING,
                                  receive, scan, &error);

    if (!scan->rotated)
        weir_source_problem(source, "files", result < 0 ? error.text : NULL);
    open_streams(scan->following);
    return result;
}

/* Presets name each system's place for a log, and the journal for where there is none. */
static bool is_missed(const struct weir_following *following, const struct weir_glob *glob)
{
    for (size_t i = 0; i < WEIR_COUNT(glob->jails.bits); i++) {
        uint64_t served = following->served.bits[i];
        uint64_t blind = ~served & ~following->globs->with_fallback.bits[i];

        if ((glob->chosen_by.bits[i] & served) | (glob->jails.bits[i] & blind))
            return true;
    }
    return false;
}

void weir_following_scan(struct weir_following *following)
{
    WEIR_FREE bool *matched = calloc(following->globs->count + 1, sizeof(bool));

    if (!matched)
        return;
    for (size_t i = 0; i < following->files.count; i++)
        following->files.items[i].matching = false;

    bool late = request(&(struct scan){following, false, matched}) == -ETIMEDOUT;

    for (size_t i = 0; i < following->globs->count; i++) {
        const struct weir_glob *glob = &following->globs->items[i];
        bool missed = !matched[i] && !late && is_missed(following, glob);

        weir_source_problem(following->source, glob->pattern, missed ? "no such file yet" : NULL);
    }
}

void weir_following_scan_rotated(struct weir_following *following)
{
    request(&(struct scan){following, true, NULL});
}

/* An empty one is left unread, or a copy that arrives just then would not be recognized. */
static ssize_t read_from_start(const struct weir_following *following,
                               struct weir_followed *followed, bool last)
{
    struct stat status;

    if (fstat(followed->file.fd, &status) == 0 && status.st_size == 0)
        return 0;
    recognize_copy(following, followed);
    return weir_logfile_read(&followed->file, last);
}

static ssize_t read_and_save(struct weir_following *following, struct weir_followed *followed,
                             bool last)
{
    struct weir_logfile *file = &followed->file;
    bool was_placed = followed->placed;
    ssize_t result;

    followed->placed = was_placed || place(following, file);
    if (!followed->placed || !file->stream)
        return 0;
    result = file->fresh && !file->mark.offset ? read_from_start(following, followed, last)
                                               : weir_logfile_read(file, last);
    if (result > 0 || file->truncated || !was_placed) {
        followed->active_at = weir_monotonic_seconds();
        weir_logfile_save(file, following->source);
    }
    return result;
}

size_t weir_following_read(struct weir_following *following, size_t index)
{
    struct weir_followed *followed = &following->files.items[index];
    struct weir_logfile *file = &followed->file;
    ssize_t result = read_and_save(following, followed, false);
    const char *problem =
        file->utf16 ? "is in UTF-16, which no filter matches; log in UTF-8" : NULL;

    if (result < 0)
        problem = strerror((int)-result);
    if (problem || followed->has_problem)
        weir_source_problem(following->source, file->path, problem);
    followed->has_problem = problem;
    followed->due = file->truncated || (result > 0 && file->mark.offset < file->size);
    return WEIR_MAX(result, 0);
}

static void close_file(struct weir_followed *followed)
{
    if (followed->file.stream)
        weir_stream_close(followed->file.stream);
    close(followed->file.fd);
    free(followed->file.path);
}

/* A server goes on writing to a renamed log until it is told to reopen it. */
static bool is_finished(const struct weir_followed *followed, double now)
{
    struct stat status;

    if (followed->matching || followed->due)
        return false;
    if (fstat(followed->file.fd, &status) < 0)
        return true;
    return now - followed->active_at > (status.st_nlink ? RENAMED_SECONDS : DELETED_SECONDS);
}

void weir_following_retire(struct weir_following *following)
{
    double now = weir_monotonic_seconds();
    char key[WEIR_LOGFILE_KEY_SIZE];

    for (size_t i = following->files.count; i-- > 0;) {
        struct weir_followed *followed = &following->files.items[i];

        if (!is_finished(followed, now))
            continue;
        if (read_and_save(following, followed, true) > 0 &&
            followed->file.mark.offset < followed->file.size)
            continue;
        weir_source_save(following->source, weir_logfile_key(&followed->file, key), NULL);
        if (followed->has_problem)
            weir_source_problem(following->source, followed->file.path, NULL);
        inotify_rm_watch(following->inotify_fd, followed->watch);
        close_file(followed);
        memmove(followed, followed + 1, (--following->files.count - i) * sizeof(*followed));
    }
}

void weir_following_forget_others(struct weir_following *following)
{
    json_auto_t *others = json_copy((json_t *)weir_source_positions(following->source));
    char key[WEIR_LOGFILE_KEY_SIZE];
    const char *name;
    json_t *position;

    for (size_t i = 0; i < following->files.count; i++) {
        const struct weir_followed *followed = &following->files.items[i];

        /* It may have been stored under its device's earlier number. */
        if (followed->placed)
            weir_logfile_save(&followed->file, following->source);
        json_object_del(others, weir_logfile_key(&followed->file, key));
    }
    json_object_foreach (others, name, position) {
        if (!strstr(name, WEIR_DAMAGED))
            weir_source_save(following->source, name, NULL);
    }
}

void weir_following_free(struct weir_following *following)
{
    for (size_t i = 0; i < following->files.count; i++)
        close_file(&following->files.items[i]);
    free(following->files.items);
    weir_cleanup_close(&following->inotify_fd);
}
