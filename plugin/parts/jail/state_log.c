// SPDX-License-Identifier: GPL-2.0-only
#include "parts/jail/ledger.h"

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

struct header {
    char magic[sizeof(MAGIC) - 1];
    uint32_t version;
};

struct frame_header {
    uint32_t size, checksum;
};

struct cursor {
    const char *at, *end;
    const char *jail;
};

static const char *take_text(struct cursor *cursor)
{
    const char *text = cursor->at, *nul = memchr(text, '\0', cursor->end - text);

    cursor->at = nul ? nul + 1 : cursor->end;
    return nul ? text : NULL;
}

static bool replay_record(struct cursor *cursor, const struct weir_ledger_reader *reader)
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
                            const struct weir_ledger_reader *reader)
{
    for (struct frame_header header; fread(&header, sizeof(header), 1, stream) == 1;) {
        if (!header.size || sizeof(header) + header.size > left ||
            !WEIR_RESERVE(*frame, header.size) ||
            fread(frame->items, header.size, 1, stream) != 1 ||
            crc32(0, (const Bytef *)frame->items, header.size) != header.checksum)
            break;
        for (struct cursor cursor = {frame->items, frame->items + header.size, NULL};
             cursor.at < cursor.end;) {
            if (!replay_record(&cursor, reader))
                return left;
        }
        left -= sizeof(header) + header.size;
    }
    return left;
}

static int replay(struct weir_ledger *ledger, FILE *stream, const struct weir_ledger_reader *reader,
                  struct weir_error *error)
{
    struct header header;
    struct stat info;

    if (fstat(fileno(stream), &info) < 0)
        return weir_fail_errno(error, "%s", ledger->path);
    if (fread(&header, sizeof(header), 1, stream) != 1 || !header.version ||
        header.version > UINT8_MAX || memcmp(header.magic, MAGIC, sizeof(header.magic)) != 0)
        return weir_set_aside(ledger->path, "it is not a file of jail counts", NULL, error);
    if (header.version != VERSION)
        return weir_fail(error, EBADMSG, "%s has version %u, but this weir knows only %d",
                         ledger->path, header.version, VERSION);

    ledger->touched_at = info.st_mtime;

    size_t unused = replay_frames(&ledger->frame, stream, info.st_size - sizeof(header), reader);
    char why[128];

    snprintf(why, sizeof(why), "the last %zu bytes are cut short or damaged, and are not used",
             unused);
    return unused ? weir_set_aside(ledger->path, why, NULL, error) : 0;
}

int weir_ledger_open(struct weir_ledger *ledger, const char *state_dir,
                     const struct weir_ledger_reader *reader, struct weir_error *error)
{
    *ledger = (struct weir_ledger){.fd = -1};
    snprintf(ledger->path, sizeof(ledger->path), "%s/jails.state", state_dir);
    if (weir_make_folders(state_dir, 0700) < 0)
        return weir_fail_errno(error, "state-dir %s", state_dir);

    FILE *stream = fopen(ledger->path, "re");

    if (!stream)
        return errno == ENOENT ? 0 : weir_fail_errno(error, "%s", ledger->path);

    int result = replay(ledger, stream, reader, error);

    fclose(stream);
    return result;
}

static void close_file(struct weir_ledger *ledger)
{
    if (ledger->fd >= 0)
        close(weir_take_fd(&ledger->fd));
}

static void name_draft(const struct weir_ledger *ledger, char draft[DRAFT_SIZE])
{
    snprintf(draft, DRAFT_SIZE, "%s.new", ledger->path);
}

/* Frames may be appended meanwhile. */
static int install(const struct weir_ledger *ledger, int fd)
{
    char draft[DRAFT_SIZE];

    name_draft(ledger, draft);

    int result = fdatasync(fd) < 0 || rename(draft, ledger->path) < 0 ? -errno : 0;

    if (result < 0)
        unlink(draft);
    return result;
}

static void *flush(void *data)
{
    struct weir_ledger *ledger = data;

    ledger->flush.result = install(ledger, ledger->flush.fd);
    return NULL;
}

/* False if the caller has to install the file itself. */
static bool start_flush(struct weir_ledger *ledger, int *old_fd, size_t old_size)
{
    struct weir_ledger_flush *job = &ledger->flush;

    if (*old_fd < 0 || (job->fd = fcntl(ledger->fd, F_DUPFD_CLOEXEC, 0)) < 0)
        return false;
    job->running = pthread_create(&job->thread, NULL, flush, ledger) == 0;
    if (job->running) {
        job->old_fd = weir_take_fd(old_fd);
        job->old_size = old_size;
    } else {
        close(job->fd);
    }
    return job->running;
}

static void finish_flush(struct weir_ledger *ledger, bool wait)
{
    struct weir_ledger_flush *job = &ledger->flush;

    if (!job->running ||
        (wait ? pthread_join(job->thread, NULL) : pthread_tryjoin_np(job->thread, NULL)) != 0)
        return;
    job->running = false;
    close(job->fd);
    weir_cleanup_close(&job->old_fd);
    ledger->failure = ledger->failure ? ledger->failure : job->result;
}

/* Frames after a missing one would be wrong, so the old file ends at its first failure. */
static void write_to_old(struct weir_ledger_flush *job, const void *data, size_t size)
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

void weir_ledger_wait(struct weir_ledger *ledger)
{
    finish_flush(ledger, true);
}

void weir_ledger_close(struct weir_ledger *ledger)
{
    weir_ledger_wait(ledger);
    if (ledger->fd >= 0)
        fdatasync(ledger->fd);
    close_file(ledger);
    free(ledger->frame.items);
}

static void write_out(struct weir_ledger *ledger, const void *data, size_t size)
{
    if (!ledger->failure)
        ledger->failure = weir_write_all(ledger->fd, data, size);
    if (!ledger->failure)
        ledger->size += size;
}

static void write_frame(struct weir_ledger *ledger)
{
    struct weir_bytes *frame = &ledger->frame;

    if (frame->count && !ledger->failure) {
        struct frame_header header = {.size = frame->count - sizeof(header)};

        header.checksum = crc32(0, (const Bytef *)frame->items + sizeof(header), header.size);
        memcpy(frame->items, &header, sizeof(header));
        write_to_old(&ledger->flush, frame->items, frame->count);
        write_out(ledger, frame->items, frame->count);
    }
    frame->count = 0;
    ledger->jail = NULL;
}

static void add(struct weir_ledger *ledger, const void *data, size_t size)
{
    if (!weir_bytes_add(&ledger->frame, data, size))
        ledger->failure = -ENOMEM;
}

static void add_tag(struct weir_ledger *ledger, char tag)
{
    if (!ledger->frame.count)
        add(ledger, &(struct frame_header){0}, sizeof(struct frame_header));
    add(ledger, &tag, 1);
}

void weir_ledger_offender(struct weir_ledger *ledger, const char *jail,
                          const struct weir_offender *offender)
{
    if (ledger->rewriting && ledger->frame.count > FRAME_GOAL)
        write_frame(ledger);
    if (ledger->jail != jail) {
        add_tag(ledger, JAIL);
        add(ledger, jail, strlen(jail) + 1);
        ledger->jail = jail;
    }
    add_tag(ledger, OFFENDER);
    add(ledger, offender, sizeof(*offender));
}

void weir_ledger_position(struct weir_ledger *ledger, const char *kind, const char *name,
                          const char *position)
{
    add_tag(ledger, position ? POSITION : FORGET);
    add(ledger, kind, strlen(kind) + 1);
    add(ledger, name, strlen(name) + 1);
    if (position)
        add(ledger, position, strlen(position) + 1);
}

int weir_ledger_commit(struct weir_ledger *ledger, struct weir_error *error)
{
    write_frame(ledger);
    finish_flush(ledger, false);
    if (!ledger->failure)
        return 0;
    /* Half a frame would be taken for damage. If this fails too, so be it. */
    if (ledger->fd >= 0)
        (void)!ftruncate(ledger->fd, (off_t)ledger->size);
    close_file(ledger);
    return weir_fail(error, -ledger->failure, "cannot save counts and positions in %s: %s",
                     ledger->path, strerror(-ledger->failure));
}

void weir_ledger_touch(struct weir_ledger *ledger, int64_t now)
{
    ledger->touched_at = now;
    if (ledger->fd >= 0)
        futimens(ledger->fd, NULL);
}

bool weir_ledger_is_bloated(const struct weir_ledger *ledger, size_t slack)
{
    return !ledger->failure && ledger->size > 3 * ledger->fresh_size + slack;
}

int weir_ledger_rewrite(struct weir_ledger *ledger, void (*add_all)(void *data), void *data,
                        struct weir_error *error)
{
    const struct header header = {MAGIC, VERSION};
    char draft[DRAFT_SIZE];

    finish_flush(ledger, false);
    if (ledger->flush.running)
        return weir_ledger_commit(ledger, error);

    WEIR_CLOSE int old_fd = ledger->failure ? -1 : weir_take_fd(&ledger->fd);
    size_t old_size = ledger->size;

    name_draft(ledger, draft);
    close_file(ledger);
    ledger->fd = open(draft, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC | O_NOFOLLOW, 0600);
    ledger->failure = ledger->fd < 0 ? -errno : 0;
    ledger->size = 0;
    write_out(ledger, &header, sizeof(header));
    ledger->rewriting = true;
    add_all(data);
    ledger->rewriting = false;
    write_frame(ledger);
    ledger->fresh_size = ledger->size;
    if (ledger->failure)
        unlink(draft);
    else if (!start_flush(ledger, &old_fd, old_size))
        ledger->failure = install(ledger, ledger->fd);
    return weir_ledger_commit(ledger, error);
}
