// SPDX-License-Identifier: GPL-2.0-only
#include "worker/filter/date.h"

#include <ctype.h>
#include <strings.h>

#include "worker/filter/bytes.h"
#include "worker/filter/date_pattern.h"

#define FIRST "{^LN-BEG}"
#define ANY_DATE "{DATE}"
#define MAX_FORMS 1024
/* No usual form looks further past its match, unless blanks follow. */
#define LOOKAHEAD 8

#define CLOCK "%H:%M:%S"
#define PADDED_CLOCK "%k:%M:%S"
#define FRACTION "(?:\\.%f)?"
#define ISO_END "(?:[.,]%f)?(?:\\s*%z)?"
#define SYSLOG "(?:%a )?%b %d " PADDED_CLOCK FRACTION "(?: %ExY)?"

/* The forms that fail2ban knows without being told, in the order in which it tries them. */
static const char *const usual_forms[] = {
    "%ExY(?<sep>[-/.])%m\\k<sep>%d(?:T|  ?)" CLOCK ISO_END,        /* 2031-03-09T17:04:05Z */
    SYSLOG,                                                        /* Mar  9 17:04:05 */
    "(?:%a )?%b %d %ExY " PADDED_CLOCK FRACTION,                   /* Mar  9 2031 17:04:05 */
    "%d(?<sep>[-/])%m\\k<sep>(?:%ExY|%Exy) " PADDED_CLOCK,         /* 09/03/2031 17:04:05 */
    "%d(?<sep>[-/])%b\\k<sep>%ExY[ :]?" CLOCK FRACTION "(?: %z)?", /* 09/Mar/2031:17:04:05 */
    "%m/%d/%ExY:" CLOCK,                                           /* 03/09/2031:17:04:05 */
    "%m-%d-%ExY " PADDED_CLOCK FRACTION,                           /* 03-29-2031 17:04:05 */
    "EPOCH",                                                       /* 1930842245 */
    FIRST CLOCK,                                                   /* 17:04:05 */
    "^<%m/%d/%Exy@" CLOCK ">",                                     /* <03/09/31@17:04:05> */
    "%Exy%Exm%Exd  ?" CLOCK,                                       /* 310309 17:04:05 */
    "%b %d, %ExY %I:%M:%S %p",                                     /* Mar 9, 2031 5:04:05 PM */
    "^%b-%d-%Exy " PADDED_CLOCK,                                   /* Mar-09-31 17:04:05 */
    "%ExY%Exm%Exd(?:T|  ?)%ExH%ExM%ExS" ISO_END,                   /* 20310309T170405 */
    "(?:%Z )?" SYSLOG,                                             /* CET Mar  9 17:04:05 */
    "(?:%z )?" SYSLOG,                                             /* +01:00 Mar  9 17:04:05 */
    "TAI64N",
};

static const struct {
    const char *name;
    enum weir_date_field field;
} field_names[] = {
    {"Y", WEIR_DATE_YEAR},        {"y", WEIR_DATE_SHORT_YEAR}, {"m", WEIR_DATE_MONTH},
    {"b", WEIR_DATE_MONTH_NAME},  {"B", WEIR_DATE_MONTH_NAME}, {"d", WEIR_DATE_DAY},
    {"j", WEIR_DATE_DAY_OF_YEAR}, {"H", WEIR_DATE_HOUR},       {"I", WEIR_DATE_HOUR_OF_12},
    {"p", WEIR_DATE_HALF_OF_DAY}, {"M", WEIR_DATE_MINUTE},     {"S", WEIR_DATE_SECOND},
    {"z", WEIR_DATE_ZONE},        {"Z", WEIR_DATE_ZONE},       {"epoch", WEIR_DATE_EPOCH},
    {"tai64n", WEIR_DATE_TAI64N}, {"f", WEIR_DATE_FRACTION},
};

static void bind_field(void *context, const char *name, unsigned group)
{
    struct weir_date_form *form = context;

    for (size_t i = 0; i < WEIR_COUNT(field_names); i++) {
        if (strcmp(name, field_names[i].name) == 0 && form->field_count < WEIR_COUNT(form->fields))
            form->fields[form->field_count++] =
                (struct weir_date_group){field_names[i].field, group};
    }
}

static int add_form(struct weir_dates *dates, const char *pattern, unsigned flags,
                    struct weir_error *error)
{
    struct weir_date_regex regex = {0};
    int result = weir_date_translate(pattern, &regex, error);
    WEIR_FREE char *text = regex.text;
    struct weir_date_form *form;

    if (result < 0)
        return result;
    if (dates->forms.count == MAX_FORMS)
        return weir_fail(error, EINVAL, "makes more than %d forms of dates", MAX_FORMS);
    if (!WEIR_PUSH(dates->forms, (struct weir_date_form){.anchored = regex.anchored}))
        return weir_fail(error, ENOMEM, "does not fit in memory");
    form = &dates->forms.items[dates->forms.count - 1];
    if ((result = weir_expression_compile(&form->expression, text, flags, error)) < 0)
        return result;
    if (form->expression.groups == 0)
        return weir_fail(error, EINVAL, "has a \"(\" that opens no group: write it as \\(");
    weir_expression_names(&form->expression, bind_field, form);
    dates->cuts_inside |= !regex.leading;
    return 0;
}

static bool is_anchored(const char *form)
{
    return *form == '^' || weir_after(form, FIRST);
}

/* Adds the usual forms that are anchored in themselves, or those that are not, or both. */
static int add_usual(struct weir_dates *dates, const char *prefix, bool anchored,
                     bool free_standing, struct weir_error *error)
{
    char pattern[160];
    int result = 0;

    for (size_t i = 0; result == 0 && i < WEIR_COUNT(usual_forms); i++) {
        snprintf(pattern, sizeof(pattern), "%s%s", prefix, usual_forms[i]);
        if (is_anchored(usual_forms[i]) ? anchored : free_standing)
            result = add_form(dates, pattern, WEIR_EXPRESSION_BUILT_IN, error);
    }
    return result;
}

static int add_around_usual(struct weir_dates *dates, const char *pattern, const char *place,
                            struct weir_error *error)
{
    int result = 0;

    for (size_t i = 0; result == 0 && i < WEIR_COUNT(usual_forms); i++) {
        const char *form = weir_after(usual_forms[i], FIRST) ?: usual_forms[i];
        WEIR_FREE char *filled = NULL;

        if (asprintf(&filled, "%.*s%s%s", (int)(place - pattern), pattern, form,
                     place + strlen(ANY_DATE)) < 0)
            return weir_fail(error, ENOMEM, "does not fit in memory");
        if (!weir_date_is_keyword(form) || weir_date_is_keyword(filled))
            result = add_form(dates, filled, 0, error);
    }
    return result;
}

int weir_dates_add(struct weir_dates *dates, const char *pattern, struct weir_error *error)
{
    bool anywhere = strcasecmp(pattern, "{DEFAULT}") == 0;
    const char *place = strcasestr(pattern, ANY_DATE);
    int result;

    if (place)
        return add_around_usual(dates, pattern, place, error);
    if (!anywhere && strcasecmp(pattern, FIRST) != 0)
        return add_form(dates, pattern, 0, error);
    result = add_usual(dates, FIRST, false, true, error);
    return result < 0 ? result : add_usual(dates, "", true, anywhere, error);
}

void weir_dates_release(struct weir_dates *dates)
{
    for (size_t i = 0; i < dates->forms.count; i++)
        weir_expression_release(&dates->forms.items[i].expression);
    free(dates->forms.items);
}

/*
 * The first anchored form that matches, else the one that matches earliest: a date further on may
 * be an offender's text. The searcher is left with its match.
 */
static bool choose_form(const struct weir_dates *dates, struct weir_date_hint *hint,
                        struct weir_searcher *searcher, const struct weir_subject *line)
{
    const struct weir_date_form *forms = dates->forms.items;
    size_t best = 0, earliest = SIZE_MAX;

    if (weir_search(searcher, &forms[hint->form].expression, line) &&
        (forms[hint->form].anchored || dates->forms.count == 1 ||
         searcher->offsets[0] == hint->start))
        return true;
    for (size_t i = 0; i < dates->forms.count; i++) {
        if (!weir_search(searcher, &forms[i].expression, line))
            continue;
        if (forms[i].anchored || searcher->offsets[0] < earliest) {
            best = i;
            earliest = forms[i].anchored ? 0 : searcher->offsets[0];
        }
        if (earliest == 0)
            break;
    }
    if (earliest == SIZE_MAX)
        return false;
    hint->form = best;
    hint->start = earliest;
    return weir_search(searcher, &forms[best].expression, line);
}

static void remember(struct weir_date_hint *hint, const struct weir_subject *line,
                     struct weir_filter_text fraction, int64_t now)
{
    size_t end = hint->date.end, length = end + LOOKAHEAD;

    if (length > WEIR_MIN(line->length, sizeof(hint->text)) ||
        isspace((uint8_t)line->text[end + 1]))
        return;
    memmove(hint->text, line->text, length);
    hint->length = length;
    hint->fraction = fraction.length ? (size_t)(fraction.start - line->text) : length;
    hint->fraction_end = hint->fraction + fraction.length;
    hint->now = now;
}

static bool is_as_before(const struct weir_date_hint *hint, const struct weir_subject *line,
                         int64_t now)
{
    size_t at = hint->fraction;

    if (hint->length == 0 || hint->length > line->length || hint->now != now ||
        memcmp(line->text, hint->text, at) != 0)
        return false;
    while (at < hint->fraction_end && weir_is_digit(line->text[at]))
        at++;
    return at == hint->fraction_end &&
           memcmp(line->text + at, hint->text + at, hint->length - at) == 0;
}

static struct weir_date search_date(const struct weir_dates *dates, struct weir_date_hint *hint,
                                    struct weir_searcher *searcher, struct weir_calendar *calendar,
                                    const struct weir_subject *line, int64_t now)
{
    struct weir_filter_text fields[WEIR_DATE_FIELDS] = {0};
    const struct weir_date_form *form;
    struct weir_date *date = &hint->date;

    hint->length = 0;
    if (!choose_form(dates, hint, searcher, line) || searcher->offsets[2] == searcher->offsets[3])
        return (struct weir_date){0};
    form = &dates->forms.items[hint->form];
    for (size_t i = 0; i < form->field_count; i++) {
        size_t group = form->fields[i].group;

        if (searcher->offsets[2 * group] != PCRE2_UNSET)
            fields[form->fields[i].field] = weir_group(searcher, line, group);
    }
    date->start = searcher->offsets[2];
    date->end = searcher->offsets[3];
    date->known = weir_calendar_read(calendar, fields, dates->zone, now, &date->time);
    if (form->anchored && form->expression.starts == WEIR_LINEAR)
        remember(hint, line, fields[WEIR_DATE_FRACTION], now);
    return *date;
}

struct weir_date weir_dates_find(const struct weir_dates *dates, struct weir_date_hint *hint,
                                 struct weir_searcher *searcher, struct weir_calendar *calendar,
                                 const struct weir_subject *line, int64_t now)
{
    return is_as_before(hint, line, now) ? hint->date
                                         : search_date(dates, hint, searcher, calendar, line, now);
}
