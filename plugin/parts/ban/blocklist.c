// SPDX-License-Identifier: GPL-2.0-only
#include "parts/ban/blocklist.h"

#include <string.h>

#define LINE_SIZE 8192
#define SPACE " \t\v\f"
#define NO_BREAK_SPACE "\xc2\xa0"
#define BOM "\xef\xbb\xbf"

struct line_context {
    const struct weir_blocklist_reader *reader;
    size_t line;
    struct weir_error *error;
    size_t column; /* of the addresses, from 1, if a header has named it */
    bool binding;  /* that header was no comment, so no other column may stand in */
    bool has_data; /* a prefix was taken, so no header can follow */
};

static int take(struct line_context *context, const struct weir_prefix *prefix)
{
    struct weir_ban ban = *context->reader->defaults;

    ban.prefix = *prefix;
    context->has_data = true;
    return context->reader->take(context->line, &ban, context->reader->data, context->error);
}

static int reject(const struct line_context *context, const struct weir_error *why)
{
    context->reader->reject(context->line, why->text, context->reader->data);
    return 0;
}

/* Takes the fewest prefixes that make up what block has of the range. */
static int take_range(struct line_context *context, struct weir_prefix block,
                      const struct weir_prefix *first, const struct weir_prefix *last)
{
    uint8_t end[sizeof(block.bytes)];

    memcpy(end, block.bytes, sizeof(end));
    for (unsigned int bit = block.length; bit < 128; bit++)
        end[bit / 8] |= 0x80 >> bit % 8;
    if (memcmp(end, first->bytes, sizeof(end)) < 0 ||
        memcmp(block.bytes, last->bytes, sizeof(end)) > 0)
        return 0;
    if (memcmp(block.bytes, first->bytes, sizeof(end)) >= 0 &&
        memcmp(end, last->bytes, sizeof(end)) <= 0)
        return take(context, &block);

    unsigned int bit = block.length++;
    int result = take_range(context, block, first, last);

    block.bytes[bit / 8] |= 0x80 >> bit % 8;
    return result < 0 ? result : take_range(context, block, first, last);
}

static bool is_range(const struct weir_prefix *first, const struct weir_prefix *last)
{
    return first->length == 128 && last->length == 128 && memcmp(first, last, sizeof(*last)) <= 0 &&
           weir_prefix_is_ipv4(first) == weir_prefix_is_ipv4(last);
}

static int take_word(struct line_context *context, const char *word, size_t size)
{
    const char *dash = memchr(word, '-', size);
    struct weir_prefix first, last;
    struct weir_error why;

    if (weir_prefix_parse(word, size, &first))
        return take(context, &first);
    if (dash && weir_prefix_parse(word, dash - word, &first) &&
        weir_prefix_parse(dash + 1, word + size - dash - 1, &last) && is_range(&first, &last))
        return take_range(context, (struct weir_prefix){0}, &first, &last);
    (void)weir_fail(&why, EINVAL, "\"%.*s\" is not an address, prefix or range",
                    (int)WEIR_MIN(size, 80), word);
    return reject(context, &why);
}

int weir_blocklist_take_word(const struct weir_blocklist_reader *reader, const char *word,
                             struct weir_error *error)
{
    return take_word(&(struct line_context){reader, .error = error}, word, strlen(word));
}

static int take_json(struct line_context *context, const char *text)
{
    struct weir_ban ban = *context->reader->defaults;
    struct weir_error why;
    json_error_t settings_error;
    json_auto_t *object = json_loads(text, 0, &settings_error);
    const char *cidr = json_string_value(json_object_get(object, "cidr"));
    const char *type = json_string_value(json_object_get(object, "type"));

    if (cidr)
        return take_word(context, cidr, strlen(cidr));
    if (type && !strcmp(type, "metadata"))
        return 0;
    if (!object)
        (void)weir_fail(&why, EINVAL, "not JSON: %s", settings_error.text);
    if (!object || weir_ban_from_json(object, &ban, &why) < 0)
        return reject(context, &why);
    return context->reader->take(context->line, &ban, context->reader->data, context->error);
}

/* Makes one word of "FIRST - LAST". */
static void join_range(char *text)
{
    char *end = text + strcspn(text, SPACE "-"), *dash = end + strspn(end, SPACE);
    char *rest = *dash == '-' ? dash + 1 + strspn(dash + 1, SPACE) : NULL;
    struct weir_prefix last;

    if (rest && weir_prefix_parse(rest, strcspn(rest, SPACE ",;#\""), &last)) {
        *end = '-';
        memmove(end + 1, rest, strlen(rest) + 1);
    }
}

/* Takes the next field off a line of CSV, without its quotes. NULL after the last. */
static const char *next_field(const char **line, size_t *size)
{
    const char *start = *line ? *line + strspn(*line, SPACE) : NULL, *end = start;

    if (!start)
        return NULL;
    for (bool quoted = false; *end && (quoted || !strchr(",;\t|", *end)); end++)
        quoted ^= *end == '"';
    *line = *end ? end + 1 : NULL;
    start += *start == '"';
    while (end > start && strchr(SPACE "\"", end[-1]))
        end--;
    *size = end - start;
    return start;
}

/* The one column that a header gives to addresses, from 1. Else 0. */
static size_t address_column(const char *line)
{
    static const char *const names[] = {"ip",       "ips",     "ipaddress", "ipaddr", "address",
                                        "cidr",     "prefix",  "network",   "subnet", "dstip",
                                        "srcip",    "start",   "iprange",   "ipv4",   "ipv6",
                                        "sourceip", "iocvalue"};
    size_t column = 0, size;
    const char *field;

    for (size_t number = 1; (field = next_field(&line, &size)); number++) {
        char name[16] = "", *end = name;

        for (size_t i = 0; size < sizeof(name) && i < size; i++) {
            if (!strchr(" _-", field[i]))
                *end++ = field[i];
        }
        if (weir_word_index(name, names, WEIR_COUNT(names)) < 0)
            continue;
        /* Only in the first columns is a range's end read with its start. */
        if (column || (number > 1 && !strcasecmp(name, "start")))
            return 0;
        column = number;
    }
    return column;
}

static const char *find_column(const char *line, size_t column, size_t *size)
{
    const char *field = NULL;

    while (column-- && (field = next_field(&line, size)))
        continue;
    return field;
}

/* Cuts the port off ADDRESS:PORT and [ADDRESS]:PORT, as ThreatFox gives them. */
static void cut_port(const char **field, size_t *size)
{
    const char *start = *field, *colon = memrchr(start, ':', *size);
    bool bracketed = colon && *start == '[' && colon[-1] == ']';

    if (!colon || (!bracketed && colon != memchr(start, ':', *size)) ||
        colon + 1 + strspn(colon + 1, "0123456789") != start + *size)
        return;
    *field += bracketed;
    *size = colon - *field - bracketed;
}

/* "FIRST LAST LENGTH", if the three agree. */
static bool parse_block(const char *text, struct weir_prefix *block)
{
    char first[WEIR_PREFIX_SIZE], last[WEIR_PREFIX_SIZE], length[4], joined[2 * WEIR_PREFIX_SIZE];
    struct weir_prefix start, end;

    if (sscanf(text, "%51[0-9a-fA-F.:]%*[ \t,]%51[0-9a-fA-F.:]%*[ \t,]%3[0-9]", first, last,
               length) != 3)
        return false;
    snprintf(joined, sizeof(joined), "%s/%s", first, length);
    if (!weir_prefix_parse(joined, strlen(joined), block) ||
        !weir_prefix_parse(first, strlen(first), &start) ||
        !weir_prefix_parse(last, strlen(last), &end) ||
        memcmp(block->bytes, start.bytes, sizeof(start.bytes)) != 0)
        return false;
    for (unsigned int bit = block->length; bit < 128; bit++)
        start.bytes[bit / 8] |= 0x80 >> bit % 8;
    return !memcmp(&start, &end, sizeof(end));
}

static bool is_rule(const char *text)
{
    return !strncmp(text, "alert ", 6) || !strncmp(text, "drop ", 5) ||
           !strncmp(text, "reject ", 7);
}

/* Takes a word off a rule's header, where blanks within brackets do not end one. */
static char *next_rule_word(char **header)
{
    char *start = *header + strspn(*header, SPACE), *end = start;

    for (int depth = 0; *end && (depth > 0 || !strchr(SPACE, *end)); end++)
        depth += (*end == '[') - (*end == ']');
    *header = end + !!*end;
    *end = '\0';
    return start;
}

static bool is_literal(const char *side)
{
    return strpbrk(side, ".:") && !strpbrk(side, "$!");
}

/* A rule lists bad addresses only if one side names them, and it looks at no payload. */
static int take_rule(struct line_context *context, char *text)
{
    static const struct weir_error why = {"it is a rule, but not one on a plain list of addresses"};
    bool inspects = strstr(text, "content:") || strstr(text, "pcre:");
    char *words[6], *rest = NULL;
    int result = 0;

    for (size_t i = 0; i < WEIR_COUNT(words); i++)
        words[i] = next_rule_word(&text);
    if (inspects || is_literal(words[2]) == is_literal(words[5]))
        return reject(context, &why);
    for (char *word = strtok_r(words[is_literal(words[2]) ? 2 : 5], SPACE "[],", &rest);
         result >= 0 && word; word = strtok_r(NULL, SPACE "[],", &rest))
        result = take_word(context, word, strlen(word));
    return result;
}

/* A header may stand in a comment. True if the line is a header and no comment. */
static bool read_header(struct line_context *context, const char *text)
{
    bool comment = *text == '#';
    size_t column =
        context->has_data || (comment && !strchr(text, ',')) ? 0 : address_column(text + comment);

    if (column && (!comment || !context->binding)) {
        context->column = column;
        context->binding = !comment;
    }
    /* Excel names its separator in a line of its own. */
    return (column && !comment) || (context->line == 1 && !strncmp(text, "sep=", 4));
}

/* The first field counts, and later ones are remarks. A second address leaves it unclear which was
 * meant: it may be a range's end, a netmask, a further entry or the victim. */
static int take_line(struct line_context *context, char *text)
{
    static const char ends[] = SPACE ",;#|\"";
    struct weir_prefix second;
    struct weir_error why;

    for (char *at; (at = strstr(text, NO_BREAK_SPACE));)
        memset(at, ' ', strlen(NO_BREAK_SPACE));
    text += strncmp(text, BOM, strlen(BOM)) ? 0 : strlen(BOM);
    text += strspn(text, SPACE);
    if (*text == '{')
        return take_json(context, text);
    if (read_header(context, text) || strchr("#;\x1a", *text) || !strncmp(text, "//", 2) ||
        !text[strspn(text, SPACE ",\"")])
        return 0;
    if (is_rule(text))
        return take_rule(context, text);

    size_t size = 0;
    const char *field = context->column > 1 ? find_column(text, context->column, &size) : NULL;

    if (field)
        cut_port(&field, &size);
    if (field && (context->binding || weir_prefix_parse(field, size, &second)))
        return take_word(context, field, size);
    text += *text == '"';
    join_range(text);
    size = strcspn(text, ends);

    const char *next = text + size + strspn(text + size, SPACE ",|\"");

    if (!weir_prefix_parse(next, strcspn(next, ends), &second))
        return take_word(context, text, size);
    if (parse_block(text, &second))
        return take(context, &second);
    (void)weir_fail(&why, EINVAL,
                    "it has two addresses; give one a line, or a range as FIRST-LAST");
    return reject(context, &why);
}

/* Returns the line's length, even where that is more than fits, or -1 at the end. */
static ssize_t read_line(FILE *file, char text[LINE_SIZE])
{
    ssize_t size = 0;
    int byte;

    while ((byte = getc_unlocked(file)) != EOF && byte != '\n' && byte != '\r' && byte) {
        if (size < LINE_SIZE - 1)
            text[size] = (char)byte;
        size++;
    }
    text[WEIR_MIN(size, LINE_SIZE - 1)] = '\0';
    if (byte == '\r' && (byte = getc_unlocked(file)) != '\n')
        ungetc(byte, file);
    else if (!byte)
        return -EILSEQ;
    return byte == EOF && !size ? -1 : size;
}

int weir_blocklist_read(const struct weir_blocklist_reader *reader, FILE *file, const char *name,
                        struct weir_error *error)
{
    static const struct weir_error too_long = {"it is longer than 8191 bytes"};
    struct line_context context = {reader, 1, .error = error};
    char text[LINE_SIZE];
    ssize_t size;

    for (; (size = read_line(file, text)) >= 0; context.line++) {
        int result = size < LINE_SIZE ? take_line(&context, text) : reject(&context, &too_long);

        if (result < 0)
            return result;
    }
    if (size == -EILSEQ)
        return weir_fail(error, EILSEQ,
                         "%s: line %zu has a zero byte; unpack the file, or save it as UTF-8", name,
                         context.line);
    return ferror(file) ? weir_fail_errno(error, "%s", name) : 0;
}
