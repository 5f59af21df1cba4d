// SPDX-License-Identifier: GPL-2.0-only
/* The jails' expressions, tags, literals and dates. */
#include "fuzz.h"

#include "core/address.h"
#include "parts/jail/nodes.h"
#include "parts/jail/settings.h"
#include "worker/filter/bytes.h"
#include "worker/filter/compiled.h"
#include "worker/filter/line.h"
#include "worker/filter/wrapper.h"

#include <arpa/inet.h>
#include <time.h>

#define SHORT 96
#define CLIENT "192.0.2.7"

struct prefilter {
    pcre2_code *code;
    pcre2_match_data *data;
    pcre2_match_context *context;
    struct weir_prefilter prefilter;
};

static void check_prefilter(const struct prefilter *filter, const char *text, size_t length)
{
    if (!weir_prefilter_scan(&filter->prefilter, text, length))
        CHECK(pcre2_match(filter->code, (PCRE2_SPTR)text, length, 0, 0, filter->data,
                          filter->context) < 0);
}

/* A pattern that matches a line often matches it with a piece left out or repeated too. */
static void check_variants(const struct prefilter *filter, struct input line)
{
    char text[2 * SHORT];

    for (size_t at = 0; at <= line.size; at++) {
        for (size_t size = 1; size <= 8; size *= 2) {
            size_t end = WEIR_MIN(at + size, line.size);

            memcpy(mempcpy(text, line.at, at), line.at + end, line.size - end);
            check_prefilter(filter, text, line.size - (end - at));
            memcpy(mempcpy(text, line.at, end), line.at + at, line.size - at);
            check_prefilter(filter, text, line.size + (end - at));
        }
    }
}

/* A pattern and a line. The prefilter never rejects what PCRE2 matches. */
TARGET(literals)
{
    WEIR_FREE char *pattern = text_of(take_until(&input, "\n"));
    struct prefilter filter = {0};
    size_t offset;
    int code;

    if (!weir_is_ascii(input.at, input.size) ||
        !(filter.code =
              pcre2_compile((PCRE2_SPTR)pattern, PCRE2_ZERO_TERMINATED,
                            PCRE2_DUPNAMES | PCRE2_UTF | PCRE2_UCP, &code, &offset, NULL)))
        return;
    filter.data = pcre2_match_data_create(1, NULL);
    filter.context = pcre2_match_context_create(NULL);
    pcre2_set_match_limit(filter.context, 200);
    CHECK(weir_prefilter_add(&filter.prefilter, pattern, 1) &&
          weir_prefilter_finish(&filter.prefilter));
    if (!filter.prefilter.always)
        check_variants(&filter, take_bytes(&input, SHORT));
    weir_prefilter_release(&filter.prefilter);
    pcre2_match_context_free(filter.context);
    pcre2_match_data_free(filter.data);
    pcre2_code_free(filter.code);
}

struct reading {
    struct weir_filter_state *state;
    enum weir_verdict verdict;
    struct weir_failure failure;
};

static void match(struct reading *reading, const struct weir_filter *filter, struct input text,
                  int64_t time)
{
    static struct weir_matcher *matcher;
    WEIR_FREE char *copy = copy_of(text);
    struct weir_filter_line line = {copy, text.size, NOW, time};
    const struct weir_failure *failure = &reading->failure;

    CHECK(matcher || (matcher = weir_matcher_new()));
    CHECK(reading->state || (reading->state = weir_filter_state_new()));
    reading->verdict = weir_filter_match(filter, matcher, reading->state, &line, &reading->failure);
    CHECK(reading->verdict == WEIR_VERDICT_MISS || weir_filter_may_matter(filter, &line));
    if (reading->verdict == WEIR_VERDICT_FAILURE)
        CHECK(failure->count > 0 && failure->id.length <= 255 && failure->user.length <= 255 &&
              weir_filter_expression(filter, failure->expression));
}

static void check_same(const struct reading *one, const struct reading *two)
{
    const struct weir_failure *a = &one->failure, *b = &two->failure;

    CHECK(one->verdict == two->verdict);
    if (one->verdict == WEIR_VERDICT_FAILURE)
        CHECK(a->family == b->family && !memcmp(a->address, b->address, sizeof(a->address)) &&
              a->prefix == b->prefix && a->count == b->count && a->expression == b->expression);
}

/* A line that begins with @ is from the journal, and has no date. */
static void match_both_ways(struct weir_filter *filter, struct input input)
{
    struct reading prefiltered = {0}, plain = {0};
    uint64_t always = filter->prefilter.always;

    while (input.size) {
        struct input line = take_until(&input, "\n");
        int64_t time = line.size && *line.at == '@' && take_bytes(&line, 1).size ? NOW : 0;

        filter->prefilter.always = always;
        match(&prefiltered, filter, line, time);
        filter->prefilter.always = UINT64_MAX;
        match(&plain, filter, line, time);
        if (plain.verdict == WEIR_VERDICT_TOO_COSTLY)
            break;
        check_same(&prefiltered, &plain);
    }
    weir_filter_state_free(prefiltered.state);
    weir_filter_state_free(plain.state);
}

/* A filter in YAML, "===", and a log. The verdicts are the same without the prefilter. */
TARGET(filter)
{
    WEIR_FREE char *text = text_of(take_until(&input, "===\n"));
    WEIR_NODE struct weir_node *mapping = NULL;
    struct weir_filter *filter;
    struct weir_error error;

    if (weir_tree_parse(text, "filter", &mapping, &error) < 0 ||
        weir_filter_compile(&filter, mapping, &error) < 0)
        return;
    match_both_ways(filter, input);
    weir_filter_free(filter);
}

#define SSHD "Mar  9 17:04:05 gate sshd[7]: "
#define NGINX "2031/03/09 17:04:05 [error] 7#7: *1 "
#define FROM " from " CLIENT " port 4242"
#define REQUEST ", client: " CLIENT ", server: shop, request: \"GET /"

/* Lines in which a client chooses a text, and what that cannot hold. */
static const struct {
    const char *preset, *before, *after, *never;
} places[] = {
    {"sshd", SSHD "Invalid user ", FROM, NULL},
    {"sshd", SSHD "Failed password for invalid user ", FROM " ssh2", "ssh2:"},
    {"sshd", SSHD "error: maximum authentication attempts exceeded for invalid user ",
     FROM " ssh2 [preauth]", NULL},
    {"sshd", SSHD "error: PAM: Authentication failure for illegal user ", " from " CLIENT, NULL},
    {"sshd", SSHD "message repeated 3 times: [ Invalid user ", FROM "]", NULL},
    {"nginx-auth", NGINX "user \"", "\": password mismatch" REQUEST " HTTP/1.1\"", ":"},
    {"nginx-auth", NGINX "user \"", "\" was not found in \"/users\"" REQUEST " HTTP/1.1\"", ":"},
    {"nginx-auth", NGINX "user \"bob\": password mismatch" REQUEST, " HTTP/1.1\"", NULL},
    {"nginx-limit", NGINX "limiting connections by zone \"a\"" REQUEST, " HTTP/1.1\"", NULL},
    {"nginx-probe", CLIENT " - ", " [09/Mar/2031:17:04:05 +0000] \"GET /.env HTTP/1.1\" 404 9",
     "\""},
    {"postfix",
     "Mar  9 17:04:05 mx postfix/smtpd[1]: warning: x[" CLIENT "]: SASL LOGIN authentication "
     "failed: x, sasl_username=",
     "", NULL},
    {"dovecot", "Mar  9 17:04:05 mx dovecot: imap-login: x (auth failed, 1 attempts): user=<",
     ">, method=PLAIN, rip=" CLIENT ", lip=::1", NULL},
    {"apache-auth",
     "[Sun Mar 09 17:04:05 2031] [auth_basic:error] [pid 1] [client " CLIENT ":1] AH01618: user ",
     " not found: /", NULL},
};

static void check_place(size_t index, struct input text)
{
    static struct weir_filter *filters[WEIR_COUNT(places)];
    const char *before = places[index].before, *after = places[index].after;
    size_t size = strlen(before) + text.size + strlen(after);
    WEIR_FREE char *line = malloc(size + 1);
    struct reading reading = {0};
    char address[INET_ADDRSTRLEN];
    struct weir_error error;

    if (!filters[index]) {
        struct weir_node *tree = NULL;
        const struct weir_node *jail = weir_jail_find(&tree, NULL, places[index].preset, &error);

        CHECK(jail && !weir_filter_compile(&filters[index], weir_node_get(jail, "filter"), &error));
        weir_node_free(tree);
    }
    CHECK(line);
    stpcpy(mempcpy(stpcpy(line, before), text.at, text.size), after);
    match(&reading, filters[index], (struct input){line, size}, 0);
    CHECK(reading.verdict == WEIR_VERDICT_FAILURE && reading.failure.family == AF_INET);
    CHECK(!strcmp(inet_ntop(AF_INET, reading.failure.address, address, sizeof(address)), CLIENT));
    CHECK(reading.failure.count == (strstr(before, WEIR_REPEATED) ? 3 : 1));
    CHECK(llabs(reading.failure.time - NOW) <= 3600);
    weir_filter_state_free(reading.state);
}

/* Whatever a client writes, its failure is found, at its time, and nobody else is blamed. */
TARGET(presets)
{
    for (size_t i = 0; i < WEIR_COUNT(places); i++) {
        const char *never = places[i].never;

        if (!never || !memmem(input.at, input.size, never, strlen(never)))
            check_place(i, input);
    }
}

/* A line loses its wrapper, or stays as it is. */
TARGET(wrapper)
{
    static char buffer[WEIR_FILTER_MAX_LINE];
    struct weir_filter_line line = {.text = input.at, .length = input.size};

    weir_line_is_piece(&(struct weir_line_pieces){0}, line.text, line.length);
    if (line.length > sizeof(buffer) || !weir_may_be_wrapped(&line))
        return;
    if (weir_wrapper_remove(&line, buffer))
        CHECK(line.length < input.size);
    else
        CHECK(line.text == input.at && line.length == input.size && !line.time);
}

/* The memory of the last line's date, and of the zone, changes no answer. */
static void check_dates(const struct weir_dates *dates, struct input input)
{
    static char buffer[WEIR_MAX_CLEAN_LINE];
    static struct weir_searcher searcher;
    struct weir_calendar calendar = {0};
    struct weir_date_hint hint = {0};

    CHECK(searcher.data || weir_searcher_init(&searcher));
    for (input.size = WEIR_MIN(input.size, WEIR_FILTER_MAX_LINE); input.size;) {
        struct input text = take_until(&input, "\n");
        struct weir_subject line = weir_line_clean(text.at, text.size, buffer);
        struct weir_date_hint fresh = {.form = hint.form, .start = hint.start};
        struct weir_date one, two;

        CHECK(is_utf8(line.text, line.length));
        CHECK(!is_utf8(text.at, text.size) || line.length == text.size);
        weir_searcher_begin(&searcher);
        one = weir_dates_find(dates, &hint, &searcher, &calendar, &line, NOW);
        two = weir_dates_find(dates, &fresh, &searcher, &(struct weir_calendar){0}, &line, NOW);
        if (searcher.gave_up)
            return;
        CHECK(one.start <= one.end && one.end <= line.length);
        CHECK(one.start == two.start && one.end == two.end && one.known == two.known);
        CHECK(!one.known || one.time == two.time);
    }
}

/* A date pattern, or an empty line for the usual ones, and a log. */
TARGET(dates)
{
    static struct weir_dates usual;
    WEIR_FREE char *pattern = text_of(take_until(&input, "\n"));
    struct weir_dates dates = {0};
    struct weir_error error;

    CHECK(usual.forms.count || !weir_dates_add(&usual, "{DEFAULT}", &error));
    if (!*pattern)
        check_dates(&usual, input);
    else if (!weir_dates_add(&dates, pattern, &error))
        check_dates(&dates, input);
    weir_dates_release(&dates);
}

/* YYYY MM DD hh mm ss and a zone, against libc. */
TARGET(calendar)
{
    static const enum weir_date_field order[] = {WEIR_DATE_YEAR,   WEIR_DATE_MONTH,
                                                 WEIR_DATE_DAY,    WEIR_DATE_HOUR,
                                                 WEIR_DATE_MINUTE, WEIR_DATE_SECOND};
    struct weir_filter_text fields[WEIR_DATE_FIELDS] = {0};
    struct weir_zone zone = {.fixed = true};
    int64_t time;
    int numbers[WEIR_COUNT(order)] = {0};

    for (size_t i = 0; i < WEIR_COUNT(order); i++) {
        struct input word = take_until(&input, " ");

        fields[order[i]] = (struct weir_filter_text){word.at, word.size};
        for (size_t at = 0; at < word.size; at++) {
            if (at >= (i ? 2 : 4) || !weir_is_digit(word.at[at]))
                return;
            numbers[i] = numbers[i] * 10 + word.at[at] - '0';
        }
    }
    fields[WEIR_DATE_ZONE] = (struct weir_filter_text){input.at, input.size};
    weir_zone_parse(fields[WEIR_DATE_ZONE], &zone);

    struct tm parts = {
        .tm_year = numbers[0] - 1900, .tm_mon = numbers[1] - 1, .tm_mday = numbers[2]};
    int64_t expected = timegm(&parts) + numbers[3] * 3600 + numbers[4] * 60 + numbers[5];
    bool exists = numbers[0] && parts.tm_mon == numbers[1] - 1 && parts.tm_mday == numbers[2];
    bool known = weir_calendar_read(&(struct weir_calendar){0}, fields, (struct weir_zone){true, 0},
                                    NOW, &time);

    CHECK(numbers[3] > 23 || numbers[4] > 59 || numbers[5] > 59 ||
          (known == exists && (!known || time == expected - zone.offset)));
}
