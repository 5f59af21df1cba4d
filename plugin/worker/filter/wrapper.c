// SPDX-License-Identifier: GPL-2.0-only
#include "worker/filter/wrapper.h"

#include "worker/filter/syslog_header.h"

#include <jansson.h>
#include <string.h>
#include <time.h>

#define DOCKER "{\"log\":\""
#define DOCKER_STREAM "\",\"stream\":\"std"
#define SHORTEST_TIME (sizeof("2031-03-09T17:04:05Z") - 1)
#define LONGEST_TIME (sizeof("2031-03-09T17:04:05.123456789+01:00") - 1)
#define CRI_TAGS (sizeof(" stdout F ") - 1)

/* 0 unless the text begins with a word that is a time of RFC 3339. */
static int64_t read_time(const char *text, size_t length)
{
    char word[LONGEST_TIME + 1];
    struct tm parts = {0};

    snprintf(word, sizeof(word), "%.*s", (int)WEIR_MIN(length, LONGEST_TIME), text);

    const char *rest = strptime(word, "%Y-%m-%dT%H:%M:%S", &parts);

    if (!rest || !strptime(rest + strspn(rest, ".0123456789"), "%z", &parts))
        return 0;

    long offset = parts.tm_gmtoff;
    int64_t time = timegm(&parts) - offset;

    return WEIR_MAX(time, 0);
}

static bool is_docker(const char *text, size_t length)
{
    return length > strlen(DOCKER) && *text == '{' && !memcmp(text, DOCKER, strlen(DOCKER));
}

/* Where " stdout F " or the like follows the time, in a line of Kubernetes. Else NULL. */
static const char *find_cri_tags(const char *text, size_t length)
{
    if (length < SHORTEST_TIME + CRI_TAGS || text[4] != '-' || text[10] != 'T')
        return NULL;

    const char *tags = memchr(text, ' ', WEIR_MIN(length - CRI_TAGS, LONGEST_TIME) + 1);

    return tags && (!memcmp(tags, " stdout ", 8) || !memcmp(tags, " stderr ", 8)) &&
                   (tags[8] == 'F' || tags[8] == 'P') && tags[9] == ' '
               ? tags
               : NULL;
}

bool weir_may_be_wrapped(const struct weir_filter_line *line)
{
    return !line->time && line->length &&
           (*line->text == '<' || is_docker(line->text, line->length) ||
            find_cri_tags(line->text, line->length));
}

/* Whether the JSON string that ends here ends with an escaped newline. */
static bool ends_line(const char *start, const char *end)
{
    size_t backslashes = 0;

    while (end - 2 - backslashes > start && *(end - 2 - backslashes) == '\\')
        backslashes++;
    return end[-1] == 'n' && backslashes % 2;
}

bool weir_line_is_piece(struct weir_line_pieces *pieces, const char *text, size_t length)
{
    const char *mark = length > WEIR_FILTER_MAX_LINE ? NULL : find_cri_tags(text, length);
    bool unfinished = mark && mark[8] == 'P', is_error = mark && mark[4] == 'e';

    if (length <= WEIR_FILTER_MAX_LINE && is_docker(text, length) &&
        (mark = memmem(text, length - 1, DOCKER_STREAM, strlen(DOCKER_STREAM)))) {
        unfinished = !ends_line(text, mark);
        is_error = mark[strlen(DOCKER_STREAM)] == 'e';
    }
    /* A piece that was too long to read may have been followed by more of its line. */
    if (length > WEIR_FILTER_MAX_LINE)
        pieces->unfinished[0] = pieces->unfinished[1] = true;
    if (!mark)
        return false;

    bool continues = pieces->unfinished[is_error];

    pieces->unfinished[is_error] = unfinished;
    return unfinished || continues;
}

static int64_t remove_docker(struct weir_filter_line *line, char *buffer)
{
    json_auto_t *record = json_loadb(line->text, line->length, JSON_ALLOW_NUL, NULL);
    const char *log, *date;
    size_t length;
    int64_t time = json_unpack(record, "{s:s%, s:s}", "log", &log, &length, "time", &date) < 0
                       ? 0
                       : read_time(date, strlen(date));

    if (time) {
        line->text = memcpy(buffer, log, length);
        line->length = length;
    }
    return time;
}

/* Gives "host program[pid]: message", as the syslog source does. */
static int64_t remove_syslog(struct weir_filter_line *line, char *buffer)
{
    const char *end = memchr(line->text, '>', WEIR_MIN(line->length, sizeof("<191")));
    size_t header = end ? (size_t)(end - line->text) + strlen(">1 ") : line->length;

    if (header >= line->length || end[1] != '1' || end[2] != ' ')
        return 0;

    int64_t time = read_time(line->text + header, line->length - header);
    struct weir_log_entry entry = weir_syslog_parse((struct weir_text){line->text, line->length});

    if (!time || !entry.program.length)
        return 0;

    int size =
        snprintf(buffer, WEIR_FILTER_MAX_LINE, "%.*s%s %.*s%s%.*s%s: ", (int)entry.host.length,
                 entry.host.start, entry.host.length ? "" : "localhost", (int)entry.program.length,
                 entry.program.start, entry.pid.length ? "[" : "", (int)entry.pid.length,
                 entry.pid.start, entry.pid.length ? "]" : "");

    if (size + entry.message.length >= WEIR_FILTER_MAX_LINE)
        return 0;
    memcpy(buffer + size, entry.message.start, entry.message.length);
    line->text = buffer;
    line->length = size + entry.message.length;
    return line->time = time;
}

int64_t weir_wrapper_remove(struct weir_filter_line *line, char *buffer)
{
    const char *tags = find_cri_tags(line->text, line->length);

    if (!tags)
        return *line->text == '<' ? remove_syslog(line, buffer) : remove_docker(line, buffer);

    int64_t time = read_time(line->text, tags - line->text);

    if (time) {
        line->length -= tags + CRI_TAGS - line->text;
        line->text = tags + CRI_TAGS;
    }
    return time;
}
