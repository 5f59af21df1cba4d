// SPDX-License-Identifier: GPL-2.0-only
#include "parts/host/replay.h"

#include "bpf/host/model.h"
#include "core/text.h"

#include <search.h>
#include <stdio.h>
#include <string.h>

#define LINE_SIZE 1024
#define PROGRESS_LINES (1 << 22)

void weir_host_replay_init(struct weir_host_replay *replay, const struct weir_host_model *model)
{
    memset(replay, 0, sizeof(*replay));
    replay->profile.span = (1U << (model->window - 1)) - 1;
    replay->model = *model;
    /* Each process is scored against the same table, whatever came before it. */
    replay->model.anomaly_limit = 0;
    replay->model.wipe_lfc = WEIR_HOST_FRAME;
}

void weir_host_replay_free(struct weir_host_replay *replay)
{
    tdestroy(replay->by_pid, free);
    free((void *)replay->scores.items);
    memset(&replay->scores, 0, sizeof(replay->scores));
    replay->by_pid = NULL;
}

static int compare(const void *left, const void *right)
{
    const struct weir_host_score *a = left, *b = right;

    return (a->pid > b->pid) - (a->pid < b->pid);
}

static struct weir_host_score *score_of(struct weir_host_replay *replay, int64_t pid)
{
    struct weir_host_score key = {.pid = pid}, *score;
    void **found = (void **)tfind(&key, &replay->by_pid, compare);

    if (found)
        return *found;
    if (!(score = malloc(sizeof(*score))))
        return NULL;
    *score = key;
    if (tsearch(score, &replay->by_pid, compare))
        return WEIR_PUSH(replay->scores, score) ? score : NULL;
    free(score);
    return NULL;
}

/* Returns what is wrong with the line, or NULL. */
static const char *take_line(struct weir_host_replay *replay, char *line)
{
    static const char gaps[] = " \t\r\n,;";
    const char *first = strtok_r(line, gaps, &line), *second = strtok_r(NULL, gaps, &line);
    struct weir_host_score *score;
    int64_t pid, number;

    if (!first || *first == '#')
        return NULL;
    if (!second || strtok_r(NULL, gaps, &line) || !weir_parse_number(first, 0, INT64_MAX, &pid))
        return "expected PID NUMBER";
    if (!weir_parse_number(second, 0, WEIR_HOST_CALLS - 1, &number))
        return "a call's number must be from 0 to 2047";
    if (!(score = score_of(replay, pid)))
        return "out of memory";
    score->calls++;
    if (!(score->track.frame[0] | score->track.frame[1]) &&
        weir_host_pass_known(&replay->profile, &score->track.window, number))
        return NULL;
    if (weir_host_observe(&replay->model, &replay->profile, &score->track, number)) {
        score->anomalies++;
        score->max_lfc =
            WEIR_MAX(score->max_lfc, weir_host_lfc(&replay->model, score->track.frame));
    }
    return NULL;
}

static int take_lines(struct weir_host_replay *replay, FILE *file, const char *path,
                      struct weir_error *error)
{
    char line[LINE_SIZE];
    const char *wrong;

    for (size_t count = 1; fgets(line, sizeof(line), file); count++) {
        if (!strchr(line, '\n') && !feof(file))
            wrong = "the line is too long, or not UTF-8 text";
        else
            wrong = take_line(replay, line + (strncmp(line, "\xef\xbb\xbf", 3) != 0 ? 0 : 3));
        if (wrong)
            return weir_fail(error, EINVAL, "%s:%zu: %s", path, count, wrong);
        if (count % PROGRESS_LINES == 0 && isatty(STDERR_FILENO))
            fprintf(stderr, "%zu million lines\r", count / 1000000);
    }
    return ferror(file) ? weir_fail_errno(error, "%s", path) : 0;
}

int weir_host_replay_file(struct weir_host_replay *replay, const char *path, bool test,
                          struct weir_error *error)
{
    bool named = strcmp(path, "-") != 0;
    FILE *file;
    int result;

    if (test && replay->profile.state != WEIR_HOST_NORMAL) {
        if (!replay->profile.learned)
            return weir_fail(error, EINVAL, "the training traces hold no calls");
        weir_host_normalize(&replay->profile);
    }
    if (!(file = named ? fopen(path, "re") : stdin))
        return weir_fail_errno(error, "%s", path);
    weir_host_replay_free(replay);
    result = take_lines(replay, file, path, error);
    if (named)
        fclose(file);
    return result;
}
