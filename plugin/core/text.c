// SPDX-License-Identifier: GPL-2.0-only
#include "core/text.h"

#include "core/utf8.h"

#include <ctype.h>
#include <string.h>

#define SECOND 1000LL
#define MINUTE (60 * SECOND)
#define HOUR (60 * MINUTE)
#define DAY (24 * HOUR)
#define YEAR (DAY * 1461 / 4)

/* Any start of a name will do. The first that fits counts, so m is a minute. */
static const struct {
    const char *name;
    int64_t length;
} units[] = {
    {"seconds", SECOND}, {"secs", SECOND}, {"minutes", MINUTE},   {"mins", MINUTE},
    {"hours", HOUR},     {"hrs", HOUR},    {"days", DAY},         {"weeks", 7 * DAY},
    {"years", YEAR},     {"ms", 1},        {"months", YEAR / 12},
};

int weir_word_index(const char *text, const char *const *words, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (words[i] && !strcasecmp(text, words[i]))
            return (int)i;
    }
    return -1;
}

bool weir_parse_bool(const char *text, bool *value)
{
    static const char *const words[] = {"no", "yes", "false", "true", "off", "on", "0", "1"};
    int index = weir_word_index(text, words, WEIR_COUNT(words));

    if (index >= 0)
        *value = index % 2;
    return index >= 0;
}

bool weir_parse_number(const char *text, int64_t min, int64_t max, int64_t *value)
{
    char *end;

    errno = 0;
    *value = strtoll(text, &end, 10);
    return !errno && end != text && !*end && *value >= min && *value <= max;
}

static int64_t read_unit(const char **text)
{
    const char *name = *text + strspn(*text, " ");
    size_t size = 0;

    while (isalpha((unsigned char)name[size]))
        size++;
    *text = name + size + strspn(name + size, " ");
    for (size_t i = 0; i < WEIR_COUNT(units); i++) {
        if (!strncasecmp(name, units[i].name, size))
            return size || !**text ? units[i].length : 0;
    }
    return 0;
}

bool weir_parse_duration(const char *text, int64_t *milliseconds)
{
    static const char *const endless[] = {"-1", "forever", "permanent"};
    double sum = 0;

    *milliseconds = WEIR_FOREVER;
    if (weir_word_index(text, endless, WEIR_COUNT(endless)) >= 0)
        return true;
    do {
        size_t digits = strspn(text, "0123456789.");
        char *end;
        double count = strtod(text, &end);

        if (!digits || end != text + digits)
            return false;
        text = end;

        int64_t unit = read_unit(&text);

        sum += count * (double)unit;
        if (!unit || sum > 1000.0 * (double)(int64_t)YEAR)
            return false;
    } while (*text);
    *milliseconds = (int64_t)(sum * 2 + 1) / 2;
    return true;
}

bool weir_parse_seconds(const char *text, int64_t *milliseconds)
{
    return !text[strspn(text, "0123456789.")] && weir_parse_duration(text, milliseconds);
}

const char *weir_duration_text(int64_t milliseconds, char text[WEIR_DURATION_SIZE])
{
    static const int64_t lengths[] = {DAY, HOUR, MINUTE, SECOND};
    int used = 0;

    if (milliseconds == WEIR_FOREVER)
        return strcpy(text, "forever"); // NOLINT(clang-analyzer-security.insecureAPI.strcpy)
    snprintf(text, WEIR_DURATION_SIZE, "%lldms", (long long)milliseconds);
    for (size_t i = 0; i < WEIR_COUNT(lengths); i++) {
        if (milliseconds >= lengths[i])
            used += snprintf(text + used, WEIR_DURATION_SIZE - used, "%lld%c",
                             (long long)(milliseconds / lengths[i]), "dhms"[i]);
        milliseconds %= lengths[i];
    }
    return text;
}

json_t *weir_json_bytes(const char *text, size_t size)
{
    json_t *string = json_stringn(text, size);
    WEIR_FREE char *mended = string ? NULL : malloc(3 * size + 1);
    char *end = mended;

    if (!mended)
        return string;
    for (size_t at = 0, step; at < size; at += step) {
        uint32_t code;

        step = weir_utf8_read(text + at, size - at, &code);
        if (code == WEIR_NOT_UTF8) {
            end = mempcpy(end, WEIR_UTF8_REPLACEMENT, 3);
            step = 1;
        } else {
            end = mempcpy(end, text + at, step);
        }
    }
    return json_stringn(mended, end - mended);
}

json_t *weir_json_text(const char *text)
{
    return text && *text ? weir_json_bytes(text, strlen(text)) : json_null();
}

uint64_t weir_hash(const void *bytes, size_t size)
{
    uint64_t hash = 0xcbf29ce484222325;

    for (size_t i = 0; i < size; i++)
        hash = (hash ^ ((const uint8_t *)bytes)[i]) * 0x100000001b3;
    return hash;
}
