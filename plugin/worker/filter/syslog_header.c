// SPDX-License-Identifier: GPL-2.0-only
#include "worker/filter/syslog_header.h"

#include <ctype.h>
#include <stdbool.h>
#include <string.h>

/* In the pattern, 9 is a digit, _ a digit or a space, and a a letter. */
static bool begins(struct weir_text text, const char *pattern)
{
    for (size_t i = 0; pattern[i]; i++) {
        unsigned char byte = i < text.length ? text.start[i] : 0;
        bool fits = byte == (unsigned char)pattern[i];

        if (pattern[i] == '9' || pattern[i] == '_')
            fits = isdigit(byte) || (pattern[i] == '_' && byte == ' ');
        else if (pattern[i] == 'a')
            fits = isalpha(byte);
        if (!fits)
            return false;
    }
    return true;
}

static bool skip(struct weir_text *text, const char *pattern)
{
    return begins(*text, pattern) && weir_text_take(text, strlen(pattern)).length > 0;
}

static size_t length_before(struct weir_text text, char stop)
{
    const char *found = memchr(text.start, stop, text.length);

    return found ? (size_t)(found - text.start) : text.length;
}

static struct weir_text take_word(struct weir_text *text)
{
    struct weir_text word = weir_text_take(text, length_before(*text, ' '));

    weir_text_take(text, 1);
    return word;
}

/* A field of RFC 5424, where "-" stands for none. */
static struct weir_text take_field(struct weir_text *text)
{
    struct weir_text field = take_word(text);

    if (field.length == 1 && field.start[0] == '-')
        field.length = 0;
    return field;
}

static void skip_structured_data(struct weir_text *text)
{
    while (begins(*text, "[")) {
        bool quoted = false;
        size_t i = 1;

        for (; i < text->length && (quoted || text->start[i] != ']'); i++) {
            if (quoted && text->start[i] == '\\')
                i++;
            else if (text->start[i] == '"')
                quoted = !quoted;
        }
        weir_text_take(text, i + 1);
    }
}

static struct weir_log_entry parse_5424(struct weir_text text)
{
    struct weir_log_entry entry = {0};

    take_field(&text); /* the time */
    entry.host = take_field(&text);
    entry.program = take_field(&text);
    entry.pid = take_field(&text);
    take_field(&text); /* the message's type */
    if (!skip(&text, "-"))
        skip_structured_data(&text);
    skip(&text, " ");
    skip(&text, "\xef\xbb\xbf");
    /* rsyslog forwards an RFC 3164 message with the space that followed its tag. */
    skip(&text, " ");
    entry.message = text;
    return entry;
}

/* Takes "program: " or "program[pid]: ". The second may lack its colon. */
static bool take_tag(struct weir_text *text, struct weir_log_entry *entry)
{
    struct weir_text rest = *text, word = take_word(&rest);
    size_t bracket = length_before(word, '[');
    bool colon = word.length > 0 && word.start[word.length - 1] == ':';
    bool pid = bracket + colon + 1 < word.length && word.start[word.length - colon - 1] == ']';

    if (bracket == 0 || (!colon && !pid))
        return false;
    word.length -= colon + pid;
    entry->program = weir_text_take(&word, pid ? bracket : word.length);
    weir_text_take(&word, 1);
    entry->pid = word;
    *text = rest;
    return true;
}

static struct weir_log_entry parse_3164(struct weir_text text)
{
    struct weir_log_entry entry = {0};
    bool dated = begins(text, "9999-99-99T99:99:99");

    if (dated)
        take_word(&text);
    else
        dated = skip(&text, "aaa _9 99:99:99 ") || skip(&text, "aaa 9 99:99:99 ");
    /* libc names no host. Others put one between the date and the tag. */
    if (!take_tag(&text, &entry) && dated) {
        struct weir_text rest = text, host = take_word(&rest);

        if (take_tag(&rest, &entry)) {
            entry.host = host;
            text = rest;
        }
    }
    entry.message = text;
    return entry;
}

struct weir_log_entry weir_syslog_parse(struct weir_text text)
{
    bool priority = skip(&text, "<9>") || skip(&text, "<99>") || skip(&text, "<999>");

    if (priority && (begins(text, "1 9999-") || begins(text, "1 - ")) && skip(&text, "1 "))
        return parse_5424(text);
    return parse_3164(text);
}
