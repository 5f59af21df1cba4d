// SPDX-License-Identifier: GPL-2.0-only
#include "parts/jail/state_log.h"

#include "core/aside.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <zlib.h>

#define MAGIC "weirjail"
#define VERSION 1
#define FRAME_GOAL (1 << 20)
#define DRAFT_SIZE (PATH_MAX + 32)

enum tag {
    JAIL = 'J',
    OFFENDER = 'O',
    POSITION = 'P',
    FORGET = 'F'
};

struct log_header {
    char magic[sizeof(MAGIC) - 1];
    uint32_t version;
};

struct frame_header {
    uint32_t size, checksum;
};

struct frame_cursor {
    const char *at, *end;
    const char *jail;
};

static const char *take_text(struct frame_cursor *cursor)
{
    const char *text = cursor->at, *nul = memchr(text, '\0', cursor->end - text);

    cursor->at = nul ? nul + 1 : cursor->end;
    return nul ? text : NULL;
}

static bool replay_record(struct frame_cursor *cursor, const struct weir_state_log_reader *reader)
{
    struct weir_offender offender;
    char tag = *cursor->at++;

    if (tag == JAIL)
        return (cursor->jail = take_text(cursor));
    if (tag == OFFENDER && cursor->jail && cursor->end - cursor->at >= (long)sizeof(offender)) {
        memcpy(&offender, cursor->at, sizeof(offender));
        cursor->at += sizeof(offender);
        reader->offender(reader->data, cursor->jail, &offender);
        return true;
    }

    const char *kind = take_text(cursor), *name = take_text(cursor);
    const char *position = tag == POSITION ? take_text(cursor) : NULL;

    if (!name || (tag != FORGET && !position))
        return false;
    reader->position(reader->data, kind, name, position);
    return true;
}

/* Returns how many of the bytes that are left it could not use. */
static size_t replay_frames(struct weir_bytes *frame, FILE *stream, size_t left,
                            const struct weir_state_log_reader *reader)
{
    for (struct frame_header header; fread(&header, sizeof(header), 1, stream) == 1;) {
        if (!header.size || sizeof(header) + header.size > left ||
            !WEIR_RESERVE(*frame, header.size) ||
            fread(frame->items, header.size, 1, stream) != 1 ||
            crc32(0, (const Bytef *)frame->items, header.size) != header.checksum)
            break;
        for (struct frame_cursor cursor = {frame->items, frame->items + header.size, NULL};
             cursor.at < cursor.end;) {
            if (!replay_record(&cursor, reader))
                return left;
        }
        left -= sizeof(header) + header.size;
    }
    return left;
}

static int replay(struct weir_state_log *log, FILE *stream,
                  const struct weir_state_log_reader *reader, struct weir_error *error)
{
    struct log_header header;
    struct stat info;

    if (fstat(fileno(stream), &info) < 0)
        return weir_fail_errno(error, "%s", log->path);
    if (fread(&header, sizeof(header), 1, stream) != 1 || !header.version ||
        header.version > UINT8_MAX || memcmp(header.magic, MAGIC, sizeof(header.magic)) != 0)
        return weir_set_aside(log->path, "it is not a file of jail counts", NULL, error);
    if (header.version != VERSION)
        return weir_fail(error, EBADMSG, "%s has version %u, but this weir knows only %d",
                         log->path, header.version, VERSION);

    log->touched_at = info.st_mtime;

    size_t unused = replay_frames(&log->frame, stream, info.st_size - sizeof(header), reader);
    char why[128];

    snprintf(why, sizeof(why), "the last %zu bytes are cut short or damaged, and are not used",
             unused);
    return unused ? weir_set_aside(log->path, why, NULL, error) : 0;
}

int weir_state_log_open(struct weir_state_log *log, const char *state_dir,
                        const struct weir_state_log_reader *reader, struct weir_error *error)
{
    *log = (struct weir_state_log){.fd = -1};
    snprintf(log->path, sizeof(log->path), "%s/jails.state", state_dir);
    if (weir_make_folders(state_dir, 0700) < 0)
        return weir_fail_errno(error, "state-dir %s", state_dir);

    FILE *stream = fopen(log->path, "re");

    if (!stream)
        return errno == ENOENT ? 0 : weir_fail_errno(error, "%s", log->path);

    int result = replay(log, stream, reader, error);

    fclose(stream);
    return result;
}

static void close_file(struct weir_state_log *log)
{
    if (log->fd >= 0)
        close(weir_take_fd(&log->fd));
}

static void name_draft(const struct weir_state_log *log, char draft[DRAFT_SIZE])
{
    snprintf(draft, DRAFT_SIZE, "%s.new", log->path);
}

/* Frames may be appended meanwhile. */
static int install(const struct weir_state_log *log, int fd)
{
    char draft[DRAFT_SIZE];

    name_draft(log, draft);

    int result = fdatasync(fd) < 0 || rename(draft, log->path) < 0 ? -errno : 0;

    if (result < 0)
        unlink(draft);
    return result;
}

static void *flush(void *data)
{
    struct weir_state_log *log = data;

    log->flush.result = install(log, log->flush.fd);
    return NULL;
}

/* False if the caller has to install the file itself. */
static bool start_flush(struct weir_state_log *log, int *old_fd, size_t old_size)
{
    struct weir_state_log_flush *job = &log->flush;

    if (*old_fd < 0 || (job->fd = fcntl(log->fd, F_DUPFD_CLOEXEC, 0)) < 0)
        return false;
    job->running = pthread_create(&job->thread, NULL, flush, log) == 0;
    if (job->running) {
        job->old_fd = weir_take_fd(old_fd);
        job->old_size = old_size;
    } else {
        close(job->fd);
    }
    return job->running;
}

static void finish_flush(struct weir_state_log *log, bool wait)
{
    struct weir_state_log_flush *job = &log->flush;

    if (!job->running ||
        (wait ? pthread_join(job->thread, NULL) : pthread_tryjoin_np(job->thread, NULL)) != 0)
        return;
    job->running = false;
    close(job->fd);
    weir_cleanup_close(&job->old_fd);
    log->failure = log->failure ? log->failure : job->result;
}

/* Frames after a missing one would be wrong, so the old file ends at its first failure. */
static void write_to_old(struct weir_state_log_flush *job, const void *data, size_t size)
{
    if (!job->running || job->old_fd < 0)
        return;
    if (weir_write_all(job->old_fd, data, size) == 0) {
        job->old_size += size;
        return;
    }
    (void)!ftruncate(job->old_fd, (off_t)job->old_size);
    close(weir_take_fd(&job->old_fd));
}

void weir_state_log_wait(struct weir_state_log *log)
{
    finish_flush(log, true);
}

void weir_state_log_close(struct weir_state_log *log)
{
    weir_state_log_wait(log);
    if (log->fd >= 0)
        fdatasync(log->fd);
    close_file(log);
    free(log->frame.items);
}

static void write_out(struct weir_state_log *log, const void *data, size_t size)
{
    if (!log->failure)
        log->failure = weir_write_all(log->fd, data, size);
    if (!log->failure)
        log->size += size;
}

static void write_frame(struct weir_state_log *log)
{
    struct weir_bytes *frame = &log->frame;

    if (frame->count && !log->failure) {
        struct frame_header header = {.size = frame->count - sizeof(header)};

        header.checksum = crc32(0, (const Bytef *)frame->items + sizeof(header), header.size);
        memcpy(frame->items, &header, sizeof(header));
        write_to_old(&log->flush, frame->items, frame->count);
        write_out(log, frame->items, frame->count);
    }
    frame->count = 0;
    log->jail = NULL;
}

static void add(struct weir_state_log *log, const void *data, size_t size)
{
    if (!weir_bytes_add(&log->frame, data, size))
        log->failure = -ENOMEM;
}

static void add_tag(struct weir_state_log *log, char tag)
{
    if (!log->frame.count)
        add(log, &(struct frame_header){0}, sizeof(struct frame_header));
    add(log, &tag, 1);
}

void weir_state_log_offender(struct weir_state_log *log, const char *jail,
                             const struct weir_offender *offender)
{
    if (log->rewriting && log->frame.count > FRAME_GOAL)
        write_frame(log);
    if (log->jail != jail) {
        add_tag(log, JAIL);
        add(log, jail, strlen(jail) + 1);
        log->jail = jail;
    }
    add_tag(log, OFFENDER);
    add(log, offender, sizeof(*offender));
}

void weir_state_log_position(struct weir_state_log *log, const char *kind, const char *name,
                             const char *position)
{
    add_tag(log, position ? POSITION : FORGET);
    add(log, kind, strlen(kind) + 1);
    add(log, name, strlen(name) + 1);
    if (position)
        add(log, position, strlen(position) + 1);
}

int weir_state_log_commit(struct weir_state_log *log, struct weir_error *error)
{
    write_frame(log);
    finish_flush(log, false);
    if (!log->failure)
        return 0;
    /* Half a frame would be taken for damage. If this fails too, so be it. */
    if (log->fd >= 0)
        (void)!ftruncate(log->fd, (off_t)log->size);
    close_file(log);
    return weir_fail(error, -log->failure, "cannot save counts and positions in %s: %s", log->path,
                     strerror(-log->failure));
}

void weir_state_log_touch(struct weir_state_log *log, int64_t now)
{
    log->touched_at = now;
    if (log->fd >= 0)
        futimens(log->fd, NULL);
}

bool weir_state_log_is_bloated(const struct weir_state_log *log, size_t slack)
{
    return !log->failure && log->size > 3 * log->fresh_size + slack;
}

int weir_state_log_rewrite(struct weir_state_log *log, void (*add_all)(void *data), void *data,
                           struct weir_error *error)
{
    const struct log_header header = {MAGIC, VERSION};
    char draft[DRAFT_SIZE];

    finish_flush(log, false);
    if (log->flush.running)
        return weir_state_log_commit(log, error);

    WEIR_CLOSE int old_fd = log->failure ? -1 : weir_take_fd(&log->fd);
    size_t old_size = log->size;

    name_draft(log, draft);
    close_file(log);
    log->fd = open(draft, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC | O_NOFOLLOW, 0600);
    log->failure = log->fd < 0 ? -errno : 0;
    log->size = 0;
    write_out(log, &header, sizeof(header));
    log->rewriting = true;
    add_all(data);
    log->rewriting = false;
    write_frame(log);
    log->fresh_size = log->size;
    if (log->failure)
        unlink(draft);
    else if (!start_flush(log, &old_fd, old_size))
        log->failure = install(log, log->fd);
    return weir_state_log_commit(log, error);
}
