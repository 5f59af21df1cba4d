// SPDX-License-Identifier: GPL-2.0-only
/* `weir ban add`, `del` and `flush`. */
#include "cli/ban.h"

#include "cli/ban_history.h"
#include "core/log.h"
#include "parts/ban/blocklist.h"

#include <string.h>

#define COMPLAINTS_MAX 100

/* Input is taken a batch at a time, so a list may be of any length. */
struct job {
    const struct weir_ban_options *options;
    int (*apply)(struct job *job, struct weir_error *error);
    const char *source; /* NULL for arguments */
    struct weir_ban bans[WEIR_BAN_BATCH];
    size_t lines[WEIR_BAN_BATCH];
    bool refused[WEIR_BAN_BATCH];
    size_t count, done, faults;
};

static void complain(size_t line, const char *why, void *data)
{
    struct job *job = data;

    if (++job->faults > COMPLAINTS_MAX)
        return;
    if (job->source)
        weir_log(WEIR_LOG_WARNING, "%s: line %zu: %s", job->source, line, why);
    else
        weir_log(WEIR_LOG_WARNING, "%s", why);
}

static void on_refusal(size_t index, int code, const char *why, void *data)
{
    ((struct job *)data)->refused[index] = true;
    complain(((struct job *)data)->lines[index], why, data);
}

static int add_batch(struct job *job, struct weir_error *error)
{
    for (size_t i = 0; i < job->count; i++)
        job->bans[i].origin = NULL;
    memset(job->refused, 0, sizeof(job->refused));

    int result = weir_bans_add(job->options->bans, job->bans, job->count, on_refusal, job, error);

    if (!job->source && (result >= 0 || result == -ENETDOWN))
        weir_ban_history_add(job->options->settings, job->bans, job->refused, job->count);
    return result;
}

static void complain_of_absence(struct job *job, size_t index)
{
    const struct weir_ban *ban = &job->bans[index];
    char address[WEIR_PREFIX_SIZE], why[WEIR_LINE_SIZE];

    weir_prefix_text(&ban->prefix, address);
    snprintf(why, sizeof(why), "%s has no ban of its own%s%s; `weir ban check` shows wider ones",
             address, *ban->jail ? " in jail " : "", ban->jail);
    complain(job->lines[index], why, job);
}

static int delete_batch(struct job *job, struct weir_error *error)
{
    WEIR_FREE struct weir_ban_filter *filters = calloc(WEIR_BAN_BATCH, sizeof(*filters));
    bool found[WEIR_BAN_BATCH] = {0};

    if (!filters)
        return weir_fail(error, ENOMEM, "out of memory");
    for (size_t i = 0; i < job->count; i++) {
        const struct weir_ban *ban = &job->bans[i];

        filters[i] = (struct weir_ban_filter){.prefix = &ban->prefix,
                                              .jail = *ban->jail ? ban->jail : NULL,
                                              .origin = job->options->ban.origin,
                                              .reason = job->options->ban.reason};
    }

    int result = weir_bans_remove(job->options->bans, filters, job->count, found, error);

    for (size_t i = 0; result >= 0 && !job->options->if_exists && i < job->count; i++) {
        if (!found[i])
            complain_of_absence(job, i);
    }
    return result;
}

/* Goes on while no interface is attached, so that the whole list is stored. */
static int flush_batch(struct job *job, bool last, struct weir_error *error)
{
    int result = job->count ? job->apply(job, error) : 0;

    job->done += WEIR_MAX(result, 0);
    while (job->count)
        weir_ban_free_copy(&job->bans[--job->count]);
    if (job->source && isatty(STDERR_FILENO))
        fprintf(stderr, last ? "\r\033[K" : "\r%zu\r", job->done);
    return result == -ENETDOWN && !last ? 0 : WEIR_MIN(result, 0);
}

static int take(size_t line, const struct weir_ban *ban, void *data, struct weir_error *error)
{
    struct job *job = data;
    int result = job->count == WEIR_BAN_BATCH ? flush_batch(job, false, error) : 0;

    if (result < 0)
        return result;
    if (!weir_ban_copy(&job->bans[job->count], ban))
        return weir_fail(error, ENOMEM, "out of memory");
    job->lines[job->count++] = line;
    return 0;
}

/* What was read before a failure still counts. */
static int finish(struct job *job, int result, struct weir_error *error)
{
    struct weir_error later;
    int flushed = flush_batch(job, true, result < 0 ? &later : error);

    return result < 0 ? result : flushed;
}

static int take_file(struct job *job, const struct weir_blocklist_reader *reader, const char *path,
                     struct weir_error *error)
{
    bool piped = !strcmp(path, "-");
    WEIR_FCLOSE FILE *file = piped ? NULL : fopen(path, "re");

    if (!piped && !file)
        return weir_fail_errno(error, "%s", path);
    job->source = piped ? "standard input" : path;
    return finish(job, weir_blocklist_read(reader, piped ? stdin : file, job->source, error),
                  error);
}

static int take_all(struct job *job, struct weir_error *error)
{
    const struct weir_ban_options *options = job->options;
    const struct weir_blocklist_reader reader = {&options->ban, take, complain, job};
    const char *file = options->file;
    int result = 0;

    for (int i = 0; !result && i < options->word_count; i++) {
        if (!file && !strcmp(options->words[i], "-"))
            file = "-";
        else
            result = weir_blocklist_take_word(&reader, options->words[i], error);
    }
    result = finish(job, result, error);
    return file && (!result || result == -ENETDOWN) ? take_file(job, &reader, file, error) : result;
}

static int run_job(const struct weir_ban_options *options,
                   int (*apply)(struct job *, struct weir_error *), const char *verb)
{
    WEIR_FREE struct job *job = calloc(1, sizeof(*job));
    struct weir_error error = {"out of memory"};

    if (!job)
        return weir_cli_fail(&error);
    job->options = options;
    job->apply = apply;

    int result = take_all(job, &error);

    if (job->faults > COMPLAINTS_MAX)
        weir_log(WEIR_LOG_WARNING, "and %zu more", job->faults - COMPLAINTS_MAX);
    if (result < 0)
        return weir_cli_fail(&error);
    if (job->source)
        weir_print_line("%zu %s, %zu refused", job->done, verb, job->faults);
    return job->faults ? WEIR_EXIT_FAILED : WEIR_EXIT_DONE;
}

int weir_ban_add(struct weir_ban_options *options)
{
    if (options->replace)
        return weir_ban_replace(options);
    options->ban.jail = options->ban.jail ? options->ban.jail : WEIR_MANUAL_JAIL;
    return run_job(options, add_batch, "banned");
}

int weir_ban_del(struct weir_ban_options *options)
{
    return run_job(options, delete_batch, "lifted");
}

int weir_ban_flush(struct weir_ban_options *options)
{
    const struct weir_ban *ban = &options->ban;
    const struct weir_ban_filter filter = {
        .jail = ban->jail,
        .origin = ban->origin ? ban->origin : "",
        .reason = ban->reason,
        .spare_since = options->spare_since,
    };
    struct weir_error error;
    int result = weir_bans_remove(options->bans, &filter, 1, NULL, &error);

    if (result < 0)
        return weir_cli_fail(&error);
    weir_print_line("%d lifted", result);
    return WEIR_EXIT_DONE;
}
