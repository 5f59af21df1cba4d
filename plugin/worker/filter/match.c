// SPDX-License-Identifier: GPL-2.0-only
/* A line's way through a filter: prefilter, date, prefregex, failregex, ignoreregex, connection. */
#include "worker/filter/bytes.h"
#include "worker/filter/compiled.h"
#include "worker/filter/connections.h"
#include "worker/filter/line.h"
#include "worker/filter/offender.h"
#include "worker/filter/window.h"
#include "worker/filter/wrapper.h"

#define ANY_EXPRESSION UINT64_MAX

_Static_assert(WEIR_MAX_WINDOW_BYTES >= WEIR_MAX_CLEAN_LINE, "a window holds any line");

struct weir_matcher {
    struct weir_searcher searcher;
    struct weir_calendar calendar;
    struct weir_offender_texts offender;
    char unwrapped[WEIR_FILTER_MAX_LINE];
    char line[WEIR_MAX_CLEAN_LINE];
    char content[WEIR_MAX_WINDOW_BYTES + 1];
    char window[WEIR_MAX_WINDOW_BYTES + 1];
    char used[WEIR_MAX_WINDOW_BYTES + 1];
};

struct weir_filter_state {
    uint64_t fingerprint;
    struct weir_date_hint hint;
    int64_t last_time;
    struct weir_window window;
    struct weir_connections *connections;
};

/* The work on one line. */
struct match_job {
    const struct weir_filter *filter;
    struct weir_matcher *matcher;
    struct weir_filter_state *state;
    uint64_t candidates;
    int64_t wrapper_time; /* or 0 */
    struct weir_date date;
    unsigned count, expression;
    struct weir_subject whole;   /* the line without its date, or the window */
    struct weir_subject content; /* what failregex sees */
    struct weir_captures captures;
};

struct weir_matcher *weir_matcher_new(void)
{
    struct weir_matcher *matcher = calloc(1, sizeof(*matcher));

    if (matcher && !weir_searcher_init(&matcher->searcher)) {
        weir_matcher_free(matcher);
        return NULL;
    }
    return matcher;
}

void weir_matcher_free(struct weir_matcher *matcher)
{
    if (matcher)
        weir_searcher_release(&matcher->searcher);
    free(matcher);
}

struct weir_filter_state *weir_filter_state_new(void)
{
    return calloc(1, sizeof(struct weir_filter_state));
}

static void reset_state(struct weir_filter_state *state, uint64_t fingerprint)
{
    free(state->window.text.items);
    free(state->connections);
    *state = (struct weir_filter_state){.fingerprint = fingerprint};
}

void weir_filter_state_free(struct weir_filter_state *state)
{
    if (state)
        reset_state(state, 0);
    free(state);
}

/*
 * Prefilters the line as it came, if that tells which expressions may match. Cutting out a date
 * joins what was apart, but no literal spans a cut at the start, since each begins with a word
 * character.
 */
static uint64_t prefilter_early(const struct weir_filter *filter,
                                const struct weir_filter_line *line)
{
    uint64_t found;

    if (filter->max_lines > 1 || (filter->dates.cuts_inside && !line->time) ||
        !weir_line_is_plain(line->text, line->length))
        return ANY_EXPRESSION;
    found = weir_prefilter_scan(&filter->prefilter, line->text, line->length);
    return found & WEIR_REPEATED_BIT ? ANY_EXPRESSION : found;
}

bool weir_filter_may_matter(const struct weir_filter *filter, const struct weir_filter_line *line)
{
    return line->length > WEIR_FILTER_MAX_LINE || (filter->unwraps && weir_may_be_wrapped(line)) ||
           prefilter_early(filter, line) != 0;
}

/* Makes the line that expressions see: valid text, without its date, ended by a newline. */
static void prepare_line(struct match_job *job, const struct weir_filter_line *line)
{
    struct weir_matcher *matcher = job->matcher;
    struct weir_subject text = {line->text, line->length, 1, true};
    bool prefiltered = job->candidates != ANY_EXPRESSION;
    const struct weir_date *date = &job->date;

    while (text.length &&
           (text.text[text.length - 1] == '\n' || text.text[text.length - 1] == '\r'))
        text.length--;
    if (!prefiltered && !weir_line_is_plain(text.text, text.length))
        text = weir_line_clean(text.text, text.length, matcher->line);
    job->date = line->time
                    ? (struct weir_date){.known = true, .time = line->time}
                    : weir_dates_find(&job->filter->dates, &job->state->hint, &matcher->searcher,
                                      &matcher->calendar, &text, line->now);
    /* A container's own dates may be in another zone. */
    if (job->wrapper_time) {
        job->date.known = true;
        job->date.time = job->wrapper_time;
    }
    if (date->known)
        job->state->last_time = date->time;

    memmove(matcher->line, text.text, date->start);
    memmove(matcher->line + date->start, text.text + date->end, text.length - date->end);
    text.text = matcher->line;
    text.length -= date->end - date->start;
    job->count = prefiltered ? 1 : weir_line_unwrap(matcher->line, &text.length);
    matcher->line[text.length++] = '\n';
    job->whole = text;
}

static bool apply_prefix(struct match_job *job)
{
    const struct weir_tagged *prefix = job->filter->prefix.items;
    const struct weir_filter_text *content = &job->captures.of[WEIR_ROLE_CONTENT];
    struct weir_matcher *matcher = job->matcher;

    job->content = job->whole;
    if (job->filter->prefix.count == 0)
        return true;
    if (!weir_search(&matcher->searcher, &prefix->expression, &job->whole))
        return false;
    weir_tags_capture(prefix, &matcher->searcher, &job->whole, &job->captures);
    if (content->length == 0)
        return true;
    job->content.text = content->start;
    job->content.length = content->length + 1;
    if (content->start + job->content.length != job->whole.text + job->whole.length) {
        *(char *)mempcpy(matcher->content, content->start, content->length) = '\n';
        job->content.text = matcher->content;
    }
    return true;
}

static const struct weir_tagged *find_failure(struct match_job *job)
{
    const struct weir_tagged_list *list = &job->filter->failures;
    struct weir_searcher *searcher = &job->matcher->searcher;

    for (size_t base = 0; base < list->count; base += WEIR_EXPRESSION_BITS) {
        for (uint64_t left = job->candidates & ~WEIR_REPEATED_BIT; left; left &= left - 1) {
            job->expression = base + __builtin_ctzll(left);
            if (job->expression >= list->count)
                break;
            if (weir_search(searcher, &list->items[job->expression].expression, &job->content))
                return &list->items[job->expression];
        }
    }
    return NULL;
}

static bool is_ignored(struct match_job *job, const struct weir_subject *subject)
{
    const struct weir_tagged_list *list = &job->filter->ignores;

    for (size_t i = 0; i < list->count; i++) {
        if (weir_search(&job->matcher->searcher, &list->items[i].expression, subject))
            return true;
    }
    return false;
}

/* Takes the matched lines out of the window, and returns them. */
static struct weir_subject take_lines(struct match_job *job, const struct weir_tagged *found)
{
    struct weir_window *window = &job->state->window;

    if (job->captures.of[WEIR_ROLE_CONTENT].length == 0)
        return weir_window_take(window, &job->whole, found, &job->matcher->searcher,
                                job->matcher->used);
    window->text.count = window->lines = 0;
    return job->whole;
}

static enum weir_verdict connection_verdict(struct match_job *job, int64_t now)
{
    struct weir_filter_state *state = job->state;
    struct weir_captures *captures = &job->captures;
    bool failed;

    if (!captures->of[WEIR_ROLE_CONNECTION].start)
        failed = !captures->of[WEIR_ROLE_NOFAIL].length && weir_captures_name_offender(captures);
    else if (state->connections || (state->connections = weir_connections_new()))
        failed = weir_connections_merge(state->connections, captures, now);
    else
        return WEIR_VERDICT_TOO_COSTLY;
    return failed ? WEIR_VERDICT_FAILURE : WEIR_VERDICT_NOTED;
}

static enum weir_verdict counter(struct match_job *job, int64_t now)
{
    const struct weir_filter *filter = job->filter;
    struct weir_searcher *searcher = &job->matcher->searcher;
    /* fail2ban shows ignoreregex the whole text too, but only if it has this few of them. */
    bool ignore_whole = filter->ignores.count + 2 < filter->failures.count;
    const struct weir_tagged *found;
    struct weir_subject matched;

    if (job->candidates == ANY_EXPRESSION && job->whole.ascii)
        job->candidates =
            weir_prefilter_scan(&filter->prefilter, job->whole.text, job->whole.length);
    if (!job->candidates || !apply_prefix(job) || !(found = find_failure(job)))
        return WEIR_VERDICT_MISS;
    weir_tags_capture(found, searcher, &job->content, &job->captures);
    matched = filter->max_lines > 1 ? take_lines(job, found) : job->content;
    if (is_ignored(job, &matched) || (ignore_whole && is_ignored(job, &job->whole)))
        return WEIR_VERDICT_IGNORED;
    return searcher->gave_up ? WEIR_VERDICT_TOO_COSTLY : connection_verdict(job, now);
}

static void report(const struct match_job *job, int64_t now, struct weir_failure *failure)
{
    /* A record of several lines may have its date on the first alone. */
    bool dated = job->date.known || (job->filter->max_lines > 1 && job->state->last_time);

    weir_offender_read(&job->captures, &job->matcher->offender, failure);
    failure->count = job->count;
    failure->expression = job->expression;
    failure->undated = !dated;
    failure->time = dated ? job->state->last_time : now;
}

static enum weir_verdict examine(struct match_job *job, const struct weir_filter_line *line,
                                 struct weir_failure *failure)
{
    struct weir_window *window = &job->state->window;
    enum weir_verdict verdict;

    if (job->state->fingerprint != job->filter->fingerprint)
        reset_state(job->state, job->filter->fingerprint);
    weir_searcher_begin(&job->matcher->searcher);
    prepare_line(job, line);
    if (job->filter->max_lines > 1) {
        if (!weir_window_add(window, &job->whole, job->filter->max_lines))
            return WEIR_VERDICT_TOO_COSTLY;
        job->whole = weir_window_copy(window, job->matcher->window);
    }
    verdict = counter(job, line->now);
    if (job->matcher->searcher.gave_up) {
        /* Else the costly line would spoil every line that shares the window with it. */
        window->text.count = window->lines = 0;
        return WEIR_VERDICT_TOO_COSTLY;
    }
    if (verdict == WEIR_VERDICT_FAILURE)
        report(job, line->now, failure);
    return verdict;
}

enum weir_verdict weir_filter_match(const struct weir_filter *filter, struct weir_matcher *matcher,
                                    struct weir_filter_state *state,
                                    const struct weir_filter_line *line,
                                    struct weir_failure *failure)
{
    struct weir_filter_line inner;
    int64_t time = 0;
    uint64_t candidates;

    if (line->length > WEIR_FILTER_MAX_LINE)
        return WEIR_VERDICT_TOO_LONG;
    if (filter->unwraps && weir_may_be_wrapped(line)) {
        if (line->is_piece)
            return WEIR_VERDICT_TOO_LONG;
        inner = *line;
        time = weir_wrapper_remove(&inner, matcher->unwrapped);
        line = &inner;
    }
    if (!(candidates = prefilter_early(filter, line)))
        return WEIR_VERDICT_MISS;
    return examine(&(struct match_job){filter, matcher, state, candidates, .wrapper_time = time},
                   line, failure);
}
