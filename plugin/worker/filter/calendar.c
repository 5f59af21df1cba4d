// SPDX-License-Identifier: GPL-2.0-only
#include "worker/filter/calendar.h"

#include <time.h>

#include "worker/filter/bytes.h"

#define DAY 86400
#define QUARTER_HOUR 900
/* A time with no date may be this far ahead before it is taken as yesterday's. */
#define CLOCK_SLACK 300

static const struct {
    int minutes;
    const char *names;
} zones[] = {
    {-600, " HAST HST "},
    {-540, " AKST HADT "},
    {-480, " AKDT PST PT "},
    {-420, " MST PDT "},
    {-360, " CST MDT "},
    {-300, " CDT COT ECT EST ET PET "},
    {-240, " AST BOT CLT EDT PYT "},
    {-210, " NST "},
    {-180, " ADT ART BRT CLST PYST UYT "},
    {-150, " NDT "},
    {-120, " BRST "},
    {0, " Z UTC GMT WET "},
    {60, " CET WAT WEST "},
    {120, " CEST CEDT CAT EET SAST "},
    {180, " EAT EEST EEDT IDT MSK "},
    {210, " IRST "},
    {240, " AZT GET GST SAMT "},
    {270, " AFT IRDT "},
    {300, " PKT UZT YEKT "},
    {345, " NPT "},
    {360, " ALMT OMST "},
    {390, " MMT "},
    {420, " ICT KRAT WIB "},
    {480, " AWST HKT IRKT MYT PHT SGT WITA "},
    {540, " JST KST WIT YAKT "},
    {570, " ACST "},
    {600, " AEST VLAT "},
    {630, " ACDT "},
    {660, " AEDT MAGT "},
    {720, " FJT NZST PETT "},
    {780, " NZDT "},
};

/* The digits of a field, of which no pattern of ours has more than would fit. */
static int64_t number(struct weir_filter_text text)
{
    int64_t value = 0;

    for (size_t i = 0; text.start && i < WEIR_MIN(text.length, 18) && text.start[i] != '.'; i++) {
        if (weir_is_digit(text.start[i]))
            value = value * 10 + text.start[i] - '0';
    }
    return value;
}

static bool named_zone(const char *name, size_t length, int *minutes)
{
    char wanted[8] = " ";

    if (length > 5)
        return false;
    memcpy(wanted + 1, name, length);
    wanted[length + 1] = ' ';
    for (size_t i = 0; i < WEIR_COUNT(zones); i++) {
        *minutes = zones[i].minutes;
        if (strstr(zones[i].names, wanted))
            return true;
    }
    return false;
}

/* +hh, +hhmm or +hh:mm. */
static bool add_offset(const char *at, size_t length, int *minutes)
{
    int value = 0;

    if ((*at != '+' && *at != '-') || (length != 3 && length != 5 && length != 6))
        return false;
    for (size_t i = 1; i < length; i++) {
        if (length == 6 && i == 3 ? at[i] != ':' : !weir_is_digit(at[i]))
            return false;
    }
    if (length > 3)
        value = (int)number((struct weir_filter_text){at + length - 2, 2});
    value += (int)number((struct weir_filter_text){at + 1, 2}) * 60;
    *minutes += *at == '-' ? -value : value;
    return true;
}

bool weir_zone_parse(struct weir_filter_text text, struct weir_zone *zone)
{
    size_t name = 0;
    int minutes = 0;

    while (name < text.length && weir_is_letter(text.start[name]))
        name++;
    if (text.length == 0 || (name > 0 && !named_zone(text.start, name, &minutes)) ||
        (name < text.length && !add_offset(text.start + name, text.length - name, &minutes)))
        return false;
    *zone = (struct weir_zone){true, minutes * 60};
    return true;
}

/* From 1970. Counting years from March puts the leap day last. */
static int64_t days_of(int64_t year, int64_t month, int64_t day)
{
    year -= month <= 2;
    month = (month + 9) % 12;
    return year * 365 + year / 4 - year / 100 + year / 400 + (153 * month + 2) / 5 + day - 719469;
}

static int64_t month_of(const struct weir_filter_text *fields)
{
    static const char names[] = "janfebmaraprmayjunjulaugsepoctnovdec";
    const char *name = fields[WEIR_DATE_MONTH_NAME].start;

    for (int i = 0; fields[WEIR_DATE_MONTH_NAME].length >= 3 && i < 12; i++) {
        const char *known = names + 3 * i;

        if ((name[0] | 0x20) == known[0] && (name[1] | 0x20) == known[1] &&
            (name[2] | 0x20) == known[2])
            return i + 1;
    }
    return number(fields[WEIR_DATE_MONTH]);
}

static int64_t time_of_day(const struct weir_filter_text *fields)
{
    struct weir_filter_text half = fields[WEIR_DATE_HALF_OF_DAY];
    int64_t hour = number(fields[WEIR_DATE_HOUR]);

    if (fields[WEIR_DATE_HOUR_OF_12].start)
        hour = number(fields[WEIR_DATE_HOUR_OF_12]) % 12 +
               (half.length && (*half.start | 0x20) == 'p' ? 12 : 0);
    return WEIR_MIN(hour, 24) * 3600 + number(fields[WEIR_DATE_MINUTE]) % 100 * 60 +
           number(fields[WEIR_DATE_SECOND]) % 100;
}

static void look_at_clock(struct weir_calendar *calendar, int64_t now)
{
    time_t seconds = now;
    struct tm local = {0};

    if (calendar->this_year && calendar->quarter_now == now / QUARTER_HOUR)
        return;
    localtime_r(&seconds, &local);
    calendar->quarter_now = now / QUARTER_HOUR;
    calendar->this_year = local.tm_year + 1900;
    calendar->local_today = days_of(calendar->this_year, local.tm_mon + 1, local.tm_mday);
}

static int64_t to_utc(struct weir_calendar *calendar, int64_t local, struct weir_zone zone)
{
    time_t seconds = local;
    struct tm parts;

    if (zone.fixed)
        return local - zone.offset;
    if (calendar->quarter != local / QUARTER_HOUR && gmtime_r(&seconds, &parts)) {
        parts.tm_isdst = -1;
        calendar->quarter = local / QUARTER_HOUR;
        calendar->offset = local - mktime(&parts);
    }
    return local - calendar->offset;
}

static bool day_in_year(const struct weir_filter_text *fields, int64_t year, int64_t *days)
{
    int64_t month = month_of(fields), day = number(fields[WEIR_DATE_DAY]);

    if (year < 1 || year > 9999)
        return false;
    if (fields[WEIR_DATE_DAY_OF_YEAR].start && !(month && day)) {
        *days = days_of(year, 1, number(fields[WEIR_DATE_DAY_OF_YEAR]) % 1000);
        return true;
    }
    if (month < 1 || month > 12 || day < 1 || day > 31)
        return false;
    *days = days_of(year, month, day);
    return day <= 28 || *days < days_of(year + month / 12, month % 12 + 1, 1);
}

/* The latest year that puts the day no later than tomorrow, whatever the writer's zone. */
static bool guess_day(const struct weir_calendar *calendar, const struct weir_filter_text *fields,
                      int64_t *days)
{
    bool new_years_eve = calendar->local_today + 1 == days_of(calendar->this_year + 1, 1, 1);

    for (int year = calendar->this_year + new_years_eve; year >= calendar->this_year - 1; year--) {
        if (day_in_year(fields, year, days) && *days <= calendar->local_today + 1)
            return true;
    }
    return false;
}

/* Seconds, milliseconds or microseconds, told apart by their length. */
static int64_t epoch_of(struct weir_filter_text text)
{
    int64_t value = number(text);

    while (value >= INT64_C(1000000000000))
        value /= 1000;
    return value;
}

static int64_t tai64n_of(struct weir_filter_text text)
{
    char seconds[16] = "";

    memcpy(seconds, text.start, WEIR_MIN(text.length, sizeof(seconds) - 1));
    return strtoll(seconds, NULL, 16);
}

bool weir_calendar_read(struct weir_calendar *calendar, const struct weir_filter_text *fields,
                        struct weir_zone zone, int64_t now, int64_t *time)
{
    bool has_day = fields[WEIR_DATE_DAY].start || fields[WEIR_DATE_DAY_OF_YEAR].start, known = true;
    int64_t days, seconds = time_of_day(fields);

    if (fields[WEIR_DATE_EPOCH].start || fields[WEIR_DATE_TAI64N].start) {
        *time = fields[WEIR_DATE_EPOCH].start ? epoch_of(fields[WEIR_DATE_EPOCH])
                                              : tai64n_of(fields[WEIR_DATE_TAI64N]);
        return true;
    }
    look_at_clock(calendar, now);
    if (!has_day)
        days = calendar->local_today;
    else if (fields[WEIR_DATE_YEAR].start)
        known = day_in_year(fields, number(fields[WEIR_DATE_YEAR]), &days);
    else if (fields[WEIR_DATE_SHORT_YEAR].start)
        known = day_in_year(fields, 2000 + number(fields[WEIR_DATE_SHORT_YEAR]), &days);
    else
        known = guess_day(calendar, fields, &days);
    if (!known || seconds > DAY)
        return false;

    weir_zone_parse(fields[WEIR_DATE_ZONE], &zone);
    *time = to_utc(calendar, days * DAY + seconds, zone);
    if (!has_day && *time > now + CLOCK_SLACK)
        *time = to_utc(calendar, (days - 1) * DAY + seconds, zone);
    return true;
}
