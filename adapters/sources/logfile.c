// SPDX-License-Identifier: GPL-2.0-only
#include "sources/logfile.h"

#include "core/text.h"

#include <inttypes.h>
#include <string.h>

#define LINES_AT_ONCE 4096
#define POSITION_VERSION 1
#define FRESH_SECONDS 5

struct head {
    char bytes[WEIR_LOGFILE_HEAD];
    ssize_t size;
};

static bool read_head(const struct weir_logfile *file, struct head *head, off_t wanted)
{
    head->size = pread(file->fd, head->bytes, WEIR_MIN(wanted, WEIR_LOGFILE_HEAD), 0);
    return head->size >= 0;
}

static bool head_fits(const struct head *head, const struct weir_file_mark *mark)
{
    return mark->head_size <= head->size &&
           weir_hash(head->bytes, mark->head_size) == mark->head_hash;
}

static void set_head(struct weir_logfile *file, const struct head *head)
{
    file->mark.head_size = head->size;
    file->mark.head_hash = weir_hash(head->bytes, head->size);
}

bool weir_logfile_fits(const struct weir_logfile *file, const struct weir_file_mark *mark)
{
    struct head head;

    return mark->head_size > 0 && read_head(file, &head, mark->head_size) && head_fits(&head, mark);
}

bool weir_logfile_head(const struct weir_logfile *file, struct weir_file_mark *mark)
{
    struct head head;

    if (!read_head(file, &head, WEIR_LOGFILE_HEAD) || !head.size)
        return false;
    *mark = (struct weir_file_mark){0, head.size, weir_hash(head.bytes, head.size), false};
    return true;
}

void weir_logfile_seek(struct weir_logfile *file, off_t offset)
{
    file->mark = (struct weir_file_mark){.offset = WEIR_MAX(offset - 1, 0), .skipping = offset > 0};
}

static void start_over(struct weir_logfile *file)
{
    /* A writer without O_APPEND goes on at its old offset, behind a hole. */
    off_t data = lseek(file->fd, 0, SEEK_DATA);

    file->former = file->mark;
    file->mark = (struct weir_file_mark){.offset = WEIR_MAX(data, 0)};
    file->truncated = true;
    if (!file->examined)
        return;
    file->backlog_end = 0;
    file->fresh = true;
    file->fresh_until = 0;
    file->known = file->former;
    weir_stream_may_repeat(file->stream, file->stream);
}

static void pass_over_known(struct weir_logfile *file, const struct head *head)
{
    off_t end = WEIR_MIN(file->known.offset, file->size);

    /* From one byte earlier, to find the start of a line. */
    if (file->known.head_size && file->mark.offset < end && head_fits(head, &file->known)) {
        file->mark.offset = end - 1;
        file->mark.skipping = true;
    }
}

/* A copy is written at once, so a file is a live log when the reader has kept up with it. */
static void grow_used_to(struct weir_logfile *file)
{
    double now = weir_monotonic_seconds();

    if (!file->fresh_until && file->size)
        file->fresh_until = now + FRESH_SECONDS;
    else if (file->size && file->size - file->mark.offset <= WEIR_FILTER_MAX_LINE)
        file->fresh = now < file->fresh_until;
}

static void deliver(struct weir_logfile *file, struct weir_line_splitter *splitter, bool backlog)
{
    enum weir_arrival past = file->resumed ? WEIR_RESUMED : WEIR_BACKLOG;
    enum weir_arrival present = file->fresh ? WEIR_FOUND : WEIR_LIVE;
    struct weir_line lines[LINES_AT_ONCE];
    size_t count;

    do {
        for (count = 0; count < LINES_AT_ONCE && weir_next_line(splitter, &lines[count]);)
            count++;
        if (count > 0)
            weir_stream_deliver(file->stream, lines, count, backlog ? past : present);
    } while (count == LINES_AT_ONCE);
}

static ssize_t read_lines(struct weir_logfile *file, bool last)
{
    static char buffer[WEIR_LINE_BUFFER];
    struct weir_file_mark *mark = &file->mark;
    bool backlog = mark->offset < file->backlog_end;
    off_t wanted =
        WEIR_MIN((backlog ? file->backlog_end : file->size) - mark->offset, (off_t)sizeof(buffer));
    ssize_t size = pread(file->fd, buffer, wanted, mark->offset);
    struct weir_line_splitter splitter = {buffer, buffer + WEIR_MAX(size, 0), mark->skipping,
                                          last && mark->offset + size == file->size};

    if (size < 0)
        return -errno;
    deliver(file, &splitter, backlog);
    mark->offset += splitter.at - buffer;
    mark->skipping = splitter.skipping;
    return splitter.at - buffer;
}

static ssize_t read_on(struct weir_logfile *file, bool last)
{
    if (file->mark.offset == file->size)
        return 0;

    ssize_t consumed = read_lines(file, last);

    if (consumed != 0 || file->mark.offset >= file->backlog_end)
        return consumed;
    /* The backlog ended within a line. */
    file->backlog_end = 0;
    return read_lines(file, last);
}

ssize_t weir_logfile_read(struct weir_logfile *file, bool last)
{
    struct stat status;
    struct head head;
    ssize_t consumed;

    if (fstat(file->fd, &status) < 0 || !read_head(file, &head, status.st_size))
        return -errno;
    file->size = status.st_size;
    if (file->size < file->mark.offset ||
        (file->mark.head_size > 0 && !head_fits(&head, &file->mark))) {
        start_over(file);
        return 0;
    }
    file->examined = true;
    if (head.size > file->mark.head_size)
        set_head(file, &head);
    file->utf16 = head.size >= 2 &&
                  (!memcmp(head.bytes, "\xff\xfe", 2) || !memcmp(head.bytes, "\xfe\xff", 2));
    if (file->fresh)
        pass_over_known(file, &head);
    consumed = read_on(file, last);
    if (file->fresh)
        grow_used_to(file);
    return consumed;
}

const char *weir_logfile_key(const struct weir_logfile *file, char key[WEIR_LOGFILE_KEY_SIZE])
{
    snprintf(key, WEIR_LOGFILE_KEY_SIZE, "%ju:%ju", (uintmax_t)file->inode,
             (uintmax_t)file->device);
    return key;
}

void weir_logfile_save(const struct weir_logfile *file, struct weir_source *source)
{
    const struct weir_file_mark *mark = &file->mark;
    char key[WEIR_LOGFILE_KEY_SIZE], position[96];

    snprintf(position, sizeof(position), "%d %jd %u %" PRIu64 " %d", POSITION_VERSION,
             (intmax_t)mark->offset, mark->head_size, mark->head_hash, mark->skipping);
    weir_source_save(source, weir_logfile_key(file, key), position);
}

static bool parse_position(const json_t *position, struct weir_file_mark *mark)
{
    char *at = (char *)json_string_value(position);
    uint64_t numbers[5];

    for (size_t i = 0; i < WEIR_COUNT(numbers); i++) {
        if (!at || !*at)
            return false;
        numbers[i] = strtoull(at, &at, 10);
    }
    if (*at || numbers[0] != POSITION_VERSION || numbers[1] > INT64_MAX ||
        numbers[2] > WEIR_LOGFILE_HEAD)
        return false;
    *mark = (struct weir_file_mark){(off_t)numbers[1], numbers[2], numbers[3], numbers[4]};
    return true;
}

bool weir_logfile_recall(const struct weir_logfile *file, struct weir_source *source,
                         struct weir_file_mark *mark)
{
    json_t *positions = (json_t *)weir_source_positions(source), *position;
    char key[WEIR_LOGFILE_KEY_SIZE];
    size_t inode_size = strcspn(weir_logfile_key(file, key), ":") + 1;
    const char *name;

    if (parse_position(json_object_get(positions, key), mark))
        return true;
    json_object_foreach (positions, name, position) {
        if (!strncmp(name, key, inode_size) && parse_position(position, mark) &&
            weir_logfile_fits(file, mark))
            return true;
    }
    return false;
}
