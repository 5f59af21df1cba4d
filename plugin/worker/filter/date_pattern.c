// SPDX-License-Identifier: GPL-2.0-only
#include "worker/filter/date_pattern.h"

#include <strings.h>
#include <time.h>

#include "worker/filter/bytes.h"

#define LINE_START "^\\W{0,2}"
#define WORD_START "(?=^|\\b|\\W)"
#define WORD_END "(?=\\b|\\W|$)"

#define EPOCH "(?<epoch>[0-9]{10,11}\\b(?:\\.[0-9]{3,6})?)"
#define LONG_EPOCH "(?<epoch>[0-9]{10,11}(?:[0-9]{3}(?:\\.[0-9]{1,6}|[0-9]{3})?)?)"
#define TAI64N "(@[0-9a-f](?<tai64n>[0-9a-f]{15})[0-9a-f]{8})"

/* A bare number is a date only at the start, there in brackets, or in an audit record. */
#define FIRST_EPOCH(number) LINE_START "((?<square>(?<=^\\[))?" number ")(?(square)(?=\\]))"
#define ANY_EPOCH(number)                                                                          \
    "((?:^|(?<square>(?<=^\\[))|(?<audit>(?<=\\baudit\\()))" number ")"                            \
    "(?(audit)(?=:[0-9]+\\))|(?(square)(?=\\])))"

#define ZONE_NAME "[A-Z](?:[A-Z]{2,4})?"
#define ZONE_OFFSET "[-+][01][0-9](?::?[0-9]{2})?"

static const struct keyword {
    const char *name, *anywhere, *first;
} keywords[] = {
    {"EPOCH", ANY_EPOCH(EPOCH) WORD_END, FIRST_EPOCH(EPOCH) WORD_END},
    {"LEPOCH", ANY_EPOCH(LONG_EPOCH) WORD_END, FIRST_EPOCH(LONG_EPOCH) WORD_END},
    {"TAI64N", TAI64N WORD_END, LINE_START TAI64N WORD_END},
};

static const struct directive {
    const char *name, *regex;
} directives[] = {
    {"%%", "%"},
    {"%a", "(?<a>mon|tue|wed|thu|fri|sat|sun)"},
    {"%A", "(?<A>(?:mon|tues|wednes|thurs|fri|satur|sun)day)"},
    {"%b", "(?<b>jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)"},
    {"%B", "(?<B>january|february|march|april|may|june|july|august|september|october|november|"
           "december)"},
    {"%d", "(?<d>[12][0-9]|[0 ]?[1-9]|3[01])"},
    {"%f", "(?<f>[0-9]{1,6})"},
    {"%H", "(?<H>[01]?[0-9]|2[0-3])"},
    {"%I", "(?<I>1[0-2]|0?[1-9])"},
    {"%j", "(?<j>36[0-6]|3[0-5][0-9]|[12][0-9]{2}|0?[1-9][0-9]|0{0,2}[1-9])"},
    {"%k", " ?(?<H>[0-2]?[0-9])"},
    {"%l", " ?(?<I>1?[0-9])"},
    {"%m", "(?<m>0?[1-9]|1[0-2])"},
    {"%M", "(?<M>[0-5]?[0-9])"},
    {"%p", "(?<p>am|pm)"},
    {"%S", "(?<S>[0-5]?[0-9]|6[01])"},
    {"%w", "(?<w>[0-6])"},
    {"%y", "(?<y>[0-9]{2})"},
    {"%Y", "(?<Y>[0-9]{4})"},
    {"%z", "(?<z>Z|UTC|GMT|" ZONE_OFFSET ")"},
    {"%Z", "(?<Z>Z|[A-Z]{3,5})"},
    {"%Exd", "(?<d>[12][0-9]|0[1-9]|3[01])"},
    {"%ExH", "(?<H>[01][0-9]|2[0-3])"},
    {"%Exk", " ?(?<H>[01]?[0-9]|2[0-3])"},
    {"%Exl", " ?(?<I>1[0-2]|[0-9])"},
    {"%Exm", "(?<m>0[1-9]|1[0-2])"},
    {"%ExM", "(?<M>[0-5][0-9])"},
    {"%ExS", "(?<S>[0-5][0-9]|6[01])"},
    {"%Exy", "(?<y>[0-9]{2})"},
    {"%Exz", "(?<z>(?:" ZONE_NAME ")?" ZONE_OFFSET "|" ZONE_NAME ")"},
    {"%ExZ", "(?<Z>" ZONE_NAME ")"},
    {"{EPOCH}", EPOCH},
    {"{LEPOCH}", LONG_EPOCH},
};

/* The forms of the C locale. */
static const struct directive compounds[] = {
    {"%c", "%a\\s+%b\\s+%d\\s+%H:%M:%S\\s+%Y"},
    {"%x", "%m/%d/%y"},
    {"%X", "%H:%M:%S"},
};

static const struct keyword *find_keyword(const char *pattern, bool *first)
{
    const char *rest = weir_after(pattern, "{^LN-BEG}") ?: weir_after(pattern, "^");

    *first = rest;
    for (size_t i = 0; i < WEIR_COUNT(keywords); i++) {
        if (strcasecmp(rest ?: pattern, keywords[i].name) == 0)
            return &keywords[i];
    }
    return NULL;
}

bool weir_date_is_keyword(const char *pattern)
{
    bool first;

    return find_keyword(pattern, &first);
}

static const struct directive *find_directive(const struct directive *table, size_t count,
                                              const char *at)
{
    for (size_t i = 0; i < count; i++) {
        if ((*at == '{' ? strncasecmp : strncmp)(at, table[i].name, strlen(table[i].name)) == 0)
            return &table[i];
    }
    return NULL;
}

/* From 2000 to the end of the decade of three years from now: other numbers are seldom years. */
static void write_likely_year(FILE *out)
{
    time_t now = time(NULL);
    struct tm today = {0};

    gmtime_r(&now, &today);
    fprintf(out, "(?<Y>20[0-%d][0-9])", WEIR_MIN(9, WEIR_MAX(2, (today.tm_year - 97) / 10)));
}

static int write_body(FILE *out, const char *at, const char *end, struct weir_error *error)
{
    const struct directive *found;

    while (at < end) {
        if ((found = find_directive(directives, WEIR_COUNT(directives), at))) {
            fputs(found->regex, out);
            at += strlen(found->name);
        } else if ((found = find_directive(compounds, WEIR_COUNT(compounds), at))) {
            write_body(out, found->regex, strchr(found->regex, 0), error);
            at += strlen(found->name);
        } else if (weir_after(at, "%ExY")) {
            write_likely_year(out);
            at += strlen("%ExY");
        } else if (*at == '%') {
            return weir_fail(error, EINVAL, "has the unknown directive \"%.2s\"", at);
        } else {
            at += fwrite(at, 1, weir_after(at, "\\{") ? 2 : 1, out) ?: 1;
        }
    }
    return 0;
}

static bool has_group(const char *at)
{
    for (const char *start = at; *at; at++) {
        bool condition = at - start >= 2 && weir_after(at - 2, "(?");

        if (*at == '\\' && at[1])
            at++;
        else if (*at == '(' && at[1] != '?' && !condition)
            return true;
    }
    return false;
}

static bool has_names(const char *at)
{
    for (; (at = strchr(at, '%')) && at[1]; at += 2) {
        if (strchr("aAbBpc", at[1]))
            return true;
    }
    return false;
}

static bool ends_with(const char *start, const char *end, const char *suffix)
{
    size_t length = strlen(suffix);

    return (size_t)(end - start) >= length && weir_after(end - length, suffix) &&
           (end - length == start || *(end - length - 1) != '\\');
}

/* A pattern taken apart. The regex is flags, before, body, closers, after. */
struct parts {
    const char *flags, *before, *body, *body_end, *closers, *after;
    int flags_length, openers; /* the parentheses before a "**" at the start */
    bool wrap;
};

static void split_start(struct parts *parts, const char *at, bool unbound, bool first)
{
    size_t letters = weir_after(at, "(?") ? strspn(at + 2, "ims") : 0, openers;

    parts->flags = at;
    parts->flags_length = letters && at[2 + letters] == ')' ? (int)letters + 3 : 0;
    at += parts->flags_length;
    openers = strspn(at, "(");
    parts->body = at;
    parts->before = "";
    if (weir_after(at + openers, "**")) {
        parts->openers = (int)openers;
        parts->body = at + openers + 2;
    } else if (*at == '^') {
        parts->before = "^";
        parts->body++;
    } else if (!unbound && at[openers] != '^' && !weir_after(at + openers, "?:^")) {
        parts->before = first ? LINE_START : WORD_START;
    }
}

static void split_end(struct parts *parts, bool unbound)
{
    const char *body = parts->body, *end = strchr(body, 0), *closers = end;

    while (closers > body && closers[-1] == ')')
        closers--;
    parts->body_end = parts->closers = end;
    parts->after = "";
    if (ends_with(body, closers, "**")) {
        parts->body_end = closers - 2;
        parts->closers = closers;
    } else if (ends_with(body, end, "$")) {
        parts->body_end--;
        parts->after = "$";
    } else if (!unbound && !ends_with(body, end, "$)") && !ends_with(body, end, "\\b") &&
               !ends_with(body, end, "\\s")) {
        parts->after = WORD_END;
    }
}

static int write_regex(const struct parts *parts, char **text, struct weir_error *error)
{
    size_t size;
    FILE *out = open_memstream(text, &size);
    int result;

    if (!out)
        return weir_fail(error, ENOMEM, "does not fit in memory");
    fprintf(out, "%s%.*s%s", has_names(parts->body) ? "(?i)" : "", parts->flags_length,
            parts->flags, parts->before);
    for (int i = 0; i < parts->openers + parts->wrap; i++)
        fputc('(', out);
    result = write_body(out, parts->body, parts->body_end, error);
    fprintf(out, "%s%s%s", parts->closers, parts->wrap ? ")" : "", parts->after);
    *text = weir_finish_text(out, text);
    return *text ? result : weir_fail(error, ENOMEM, "does not fit in memory");
}

int weir_date_translate(const char *pattern, struct weir_date_regex *regex,
                        struct weir_error *error)
{
    const char *unbound, *first;
    struct parts parts = {0};
    const struct keyword *keyword = find_keyword(pattern, &regex->anchored);

    if (keyword) {
        regex->leading = regex->anchored;
        regex->text = strdup(regex->anchored ? keyword->first : keyword->anywhere);
        return regex->text ? 0 : weir_fail(error, ENOMEM, "does not fit in memory");
    }
    if (strcasecmp(pattern, "{NONE}") == 0)
        pattern = "{UNB}^";
    unbound = weir_after(pattern, "{UNB}");
    first = weir_after(pattern, "{^LN-BEG}");
    pattern = unbound ?: first ?: pattern;

    parts.wrap = !has_group(pattern);
    split_start(&parts, pattern, unbound, first);
    split_end(&parts, unbound);
    regex->leading = parts.wrap && *parts.before == '^';
    regex->anchored = *parts.before == '^' || *parts.after == '$' || weir_after(pattern, "(^");
    return write_regex(&parts, &regex->text, error);
}
