// SPDX-License-Identifier: GPL-2.0-only
/* Log files as a source: when to read them, and when to look for new ones. */
#include "sources/followed.h"
#include "sources/readers.h"
#include "sources/timer.h"

#include <string.h>
#include <sys/inotify.h>

#define BYTES_A_TURN (1 << 20)
/* Between two reads of a busy file, and between two searches in a busy folder. */
#define READ_PAUSE 1000
#define SCAN_PAUSE (WEIR_SECOND / 20)
/* A file system may be mounted late, and its files should find their positions still. */
#define KEEP_UNUSED_POSITIONS (600 * WEIR_SECOND)

enum {
    FOLLOWED,
    BYTES,
    TRUNCATIONS
};

struct files {
    struct weir_following following;
    uint64_t *counters;
    sd_event_source *changes, *read_timer, *scan_timer, *poll_timer, *forget_timer;
    uint64_t read_at, scanned_at;
    size_t turn; /* the file to read next */
};

static const struct files *running;

bool weir_files_serve(unsigned jail)
{
    return running && weir_jail_set_has(&running->following.served, jail);
}

static uint64_t now_of(sd_event_source *timer)
{
    uint64_t now = 0;

    sd_event_now(sd_event_source_get_event(timer), CLOCK_MONOTONIC, &now);
    return now;
}

/* At once, unless that would be within the pause after the last time. */
static void fire_soon(sd_event_source *timer, uint64_t last, uint64_t pause)
{
    uint64_t now = now_of(timer);

    weir_timer_within(timer, last + pause > now ? last + pause - now : 0);
}

static size_t read_file(struct files *files, size_t index)
{
    size_t size = weir_following_read(&files->following, index);
    struct weir_logfile *file = &files->following.files.items[index].file;

    files->counters[BYTES] += size;
    if (file->truncated) {
        file->truncated = false;
        files->counters[TRUNCATIONS]++;
        weir_following_scan_rotated(&files->following);
    }
    return size;
}

static int on_read(sd_event_source *timer, uint64_t time, void *self)
{
    struct files *files = self;
    const struct weir_following *following = &files->following;
    size_t total = 0;

    files->read_at = now_of(timer);
    if (files->changes)
        sd_event_source_set_enabled(files->changes, SD_EVENT_ON);
    while (files->turn < following->files.count && total < BYTES_A_TURN) {
        if (following->files.items[files->turn].due)
            total += read_file(files, files->turn);
        files->turn++;
    }
    if (files->turn >= following->files.count)
        files->turn = 0;
    for (size_t i = 0; i < following->files.count; i++) {
        if (following->files.items[i].due) {
            weir_timer_within(timer, 0);
            break;
        }
    }
    return 0;
}

/* Searching costs an open for each file, so it happens less often the more there are. */
static uint64_t scan_share(const struct files *files, uint64_t time)
{
    return time * (1 + files->following.files.count / 100);
}

static int on_scan(sd_event_source *timer, uint64_t time, void *self)
{
    struct files *files = self;

    files->scanned_at = now_of(timer);
    weir_following_retire(&files->following);
    weir_following_scan(&files->following);
    files->counters[FOLLOWED] = files->following.files.count;
    weir_timer_within(files->read_timer, 0);
    weir_timer_within(timer, scan_share(files, WEIR_SECOND));
    return 0;
}

/* Polls for changes that inotify does not report, as on NFS. */
static int on_poll(sd_event_source *timer, uint64_t time, void *self)
{
    struct files *files = self;

    for (size_t i = 0; i < files->following.files.count; i++)
        files->following.files.items[i].due = true;
    weir_timer_within(timer, WEIR_SECOND);
    return on_read(files->read_timer, time, files);
}

static int on_forget(sd_event_source *timer, uint64_t time, void *self)
{
    struct files *files = self;

    weir_following_forget_others(&files->following);
    return 0;
}

static void note_event(struct files *files, const struct inotify_event *event)
{
    if (!(event->mask & IN_MODIFY)) {
        fire_soon(files->scan_timer, files->scanned_at, scan_share(files, SCAN_PAUSE));
        return;
    }
    for (size_t i = 0; i < files->following.files.count; i++)
        files->following.files.items[i].due |= files->following.files.items[i].watch == event->wd;
}

/* Not heard again until the read, so that a line at a time cannot wake the loop for each. */
static int on_changes(sd_event_source *changes, int fd, uint32_t events, void *self)
{
    _Alignas(struct inotify_event) char buffer[16384];
    ssize_t size = read(fd, buffer, sizeof(buffer));
    struct files *files = self;

    for (ssize_t at = 0; at < size;) {
        const struct inotify_event *event = (const struct inotify_event *)(buffer + at);

        note_event(files, event);
        at += (ssize_t)(sizeof(*event) + event->len);
    }
    sd_event_source_set_enabled(changes, SD_EVENT_OFF);
    fire_soon(files->read_timer, files->read_at, READ_PAUSE);
    return 0;
}

static void watch(struct files *files, sd_event *loop)
{
    struct weir_following *following = &files->following;
    struct weir_error error;
    int fd = weir_source_open_one(following->source, WEIR_GLOBS_INOTIFY, &error);

    weir_source_problem(following->source, "inotify", fd < 0 ? error.text : NULL);
    if (fd >= 0) {
        following->inotify_fd = fd;
        sd_event_add_io(loop, &files->changes, fd, EPOLLIN, on_changes, files);
    }
}

static int start(void *self, const void *settings, struct weir_source *source, sd_event *loop,
                 struct weir_error *error)
{
    struct files *files = self;

    files->following =
        (struct weir_following){.source = source, .globs = settings, .inotify_fd = -1};
    files->counters = weir_source_counters(source);
    if (weir_timer_add(loop, &files->read_timer, 0, on_read, files) < 0 ||
        weir_timer_add(loop, &files->scan_timer, WEIR_SECOND, on_scan, files) < 0 ||
        weir_timer_add(loop, &files->poll_timer, WEIR_SECOND, on_poll, files) < 0 ||
        weir_timer_add(loop, &files->forget_timer, KEEP_UNUSED_POSITIONS, on_forget, files) < 0)
        return weir_fail(error, ENOMEM, "out of memory");
    watch(files, loop);
    /* Files that were renamed while nothing ran come first, as their lines did. */
    weir_following_scan_rotated(&files->following);
    weir_following_scan(&files->following);
    files->following.started = true;
    files->counters[FOLLOWED] = files->following.files.count;
    running = files;
    return 0;
}

static void release(void *self)
{
    struct files *files = self;

    running = NULL;
    sd_event_source_disable_unref(files->changes);
    sd_event_source_disable_unref(files->read_timer);
    sd_event_source_disable_unref(files->scan_timer);
    sd_event_source_disable_unref(files->poll_timer);
    sd_event_source_disable_unref(files->forget_timer);
    weir_following_free(&files->following);
}

const struct weir_source_reader weir_files_reader = {
    .kind = &weir_files_source,
    .size = sizeof(struct files),
    .start = start,
    .release = release,
};
