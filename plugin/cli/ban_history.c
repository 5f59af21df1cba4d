// SPDX-License-Identifier: GPL-2.0-only
#include "cli/ban_history.h"

#include "core/log.h"
#include "parts/ban/fail2ban.h"
#include "parts/ban/history.h"

#include <string.h>
#include <time.h>

#define READ_MAX 100 /* of one prefix */
#define SHOWN_MAX 10

struct reading {
    json_t *list;
    size_t count;
};

static double number(const json_t *entry, const char *key)
{
    return json_number_value(json_object_get(entry, key));
}

static int insert(const struct weir_history_entry *entry, void *data)
{
    struct reading *reading = data;
    json_t *ban = weir_ban_json(&entry->ban);
    size_t at = json_array_size(reading->list);

    json_object_set_new(ban, "failures", json_integer(entry->ban.failures));
    json_object_set_new(ban, "lines", weir_history_lines(entry));
    while (at && number(json_array_get(reading->list, at - 1), "since") < number(ban, "since"))
        at--;
    json_array_insert_new(reading->list, at, ban);
    return ++reading->count == READ_MAX;
}

json_t *weir_ban_history_read(const struct weir_settings *settings,
                              const struct weir_prefix *prefix)
{
    struct weir_history history;
    struct weir_prefix wider = *prefix;
    struct weir_error error;
    json_t *list = json_array();
    int widest = weir_prefix_is_ipv4(prefix) ? WEIR_IPV4_AT : 0, result = 0;

    weir_history_init(&history, settings->state_dir);
    for (int length = prefix->length; !result && length >= widest; length--) {
        weir_prefix_cut(&wider, length);
        result = weir_history_of(&history, &wider, insert, &(struct reading){list, 0}, &error);
    }
    weir_history_close(&history);
    if (result < 0)
        weir_log(WEIR_LOG_WARNING, "cannot tell of earlier bans: %s", error.text);
    return list;
}

static bool agree(const json_t *one, const json_t *other, const char *key)
{
    return json_equal(json_object_get(one, key), json_object_get(other, key));
}

/* Not by its start, which moves in the store when the clock is set. */
json_t *weir_ban_history_take_lines(json_t *history, const struct weir_ban *ban)
{
    json_auto_t *own = weir_ban_json(ban);
    json_t *entry;
    size_t i;

    json_array_foreach (history, i, entry) {
        if (!agree(entry, own, "address") || !agree(entry, own, "jail"))
            continue;
        if (!agree(entry, own, "origin") || !agree(entry, own, "reason"))
            break;

        json_t *lines = json_incref(json_object_get(entry, "lines"));

        json_array_remove(history, i);
        return lines;
    }
    return json_array();
}

void weir_ban_history_print_lines(const json_t *lines)
{
    const json_t *line;
    size_t i;

    json_array_foreach (lines, i, line)
        weir_print_line("  %-8s %s", i ? "" : "lines", json_string_value(line));
}

static void print_entry(const json_t *entry)
{
    char date[32] = "", length[WEIR_DURATION_SIZE] = "ever";
    time_t since = (time_t)number(entry, "since");
    struct tm parts;

    if (gmtime_r(&since, &parts))
        strftime(date, sizeof(date), "%F %T UTC", &parts);
    if (json_is_number(json_object_get(entry, "expires")))
        weir_duration_text(((time_t)number(entry, "expires") - since) * 1000, length);
    weir_print_line("  %s  %s by jail %s, for %s", date,
                    json_string_value(json_object_get(entry, "address")),
                    json_string_value(json_object_get(entry, "jail")), length);
}

void weir_ban_history_print(const json_t *history)
{
    size_t count = json_array_size(history);

    if (count)
        weir_print_line("earlier bans:");
    for (size_t i = 0; i < WEIR_MIN(count, SHOWN_MAX); i++)
        print_entry(json_array_get(history, i));
    if (count > SHOWN_MAX)
        weir_print_line("  and more before those");
}

void weir_ban_history_add(const struct weir_settings *settings, const struct weir_ban *bans,
                          const bool *refused, size_t count)
{
    WEIR_VECTOR(struct weir_history_entry) entries = {0};
    struct weir_history history;
    struct weir_error error = {"out of memory"};
    bool room = WEIR_RESERVE(entries, count);

    /* fail2ban restores its bans by this command too, and has actions of its own. */
    for (size_t i = 0; room && i < count; i++) {
        if (!refused[i] && !weir_ban_is_fail2bans(&bans[i]) &&
            weir_ban_end(&bans[i]) > weir_unix_ms())
            entries.items[entries.count++] =
                (struct weir_history_entry){.ban = bans[i], .source = bans[i].prefix};
    }
    weir_history_init(&history, settings->state_dir);
    if (!room || weir_history_add(&history, entries.items, entries.count, &error) < 0)
        weir_log(WEIR_LOG_WARNING, "the ban holds, but runs no action: %s", error.text);
    weir_history_close(&history);
    free(entries.items);
}
