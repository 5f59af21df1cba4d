// SPDX-License-Identifier: GPL-2.0-only
#include "sources/journal_entry.h"

#include "worker/filter/filter.h"

#include <string.h>

/* Adds one text of matches as an alternative. */
static int add_matches(sd_journal *journal, const char *text)
{
    int result = 0;

    for (size_t size; result >= 0 && (size = weir_journal_next_word(&text)); text += size)
        result = size == 1 && *text == '+' ? sd_journal_add_disjunction(journal)
                                           : sd_journal_add_match(journal, text, size);
    return result < 0 ? result : sd_journal_add_disjunction(journal);
}

/* Valid until the next field is asked for. */
static struct weir_text get_field(sd_journal *journal, const char *name)
{
    size_t size, skipped = strlen(name) + 1;
    const void *data;

    if (sd_journal_get_data(journal, name, &data, &size) < 0 || size < skipped)
        return (struct weir_text){"", 0};
    return (struct weir_text){(const char *)data + skipped, size - skipped};
}

static struct weir_text copy_field(sd_journal *journal, const char *name, const char *otherwise,
                                   char copy[WEIR_JOURNAL_NAME_SIZE])
{
    struct weir_text field = get_field(journal, name);

    if (field.length == 0 && otherwise)
        field = get_field(journal, otherwise);
    field.length = WEIR_MIN(field.length, WEIR_JOURNAL_NAME_SIZE);
    field.start = memcpy(copy, field.start, field.length);
    return field;
}

struct weir_log_entry weir_journal_entry(sd_journal *journal, struct weir_journal_names *names)
{
    struct weir_log_entry entry;
    uint64_t time = 0;

    sd_journal_get_realtime_usec(journal, &time);
    entry.time = (int64_t)(time / 1000000);
    entry.host = copy_field(journal, "_HOSTNAME", NULL, names->host);
    entry.program = copy_field(journal, "SYSLOG_IDENTIFIER", "_COMM", names->program);
    entry.pid = copy_field(journal, "SYSLOG_PID", "_PID", names->pid);
    entry.message = get_field(journal, "MESSAGE");
    return entry;
}

int weir_journal_open(sd_journal **journal, const char *directory,
                      const struct weir_journal_jail *jail)
{
    int result = directory ? sd_journal_open_directory(journal, directory, 0)
                           : sd_journal_open(journal, SD_JOURNAL_LOCAL_ONLY);
    uint64_t bytes = 0;

    /* sd_journal_open succeeds even where no file is readable. */
    if (result >= 0 && (sd_journal_get_usage(*journal, &bytes) < 0 || bytes == 0))
        return -ENOENT;
    for (size_t i = 0; result >= 0 && i < weir_node_count(jail->matches); i++)
        result = add_matches(*journal, weir_node_item(jail->matches, i)->value);
    if (result >= 0)
        result = sd_journal_set_data_threshold(*journal, 2 * WEIR_FILTER_MAX_LINE);
    return result;
}
