// SPDX-License-Identifier: GPL-2.0-only
#include "worker/filter/expression.h"

#include <string.h>

#include "worker/filter/bytes.h"

/* Bytes that one quick search may look at, at worst. */
#define QUICK_WORK (1U << 22)
/* Steps of metered searches for one line. Moving over eight bytes is a step too. */
#define STEPS_PER_LINE 4000000
#define STACK_SIZE (8U << 20)

#define UNICODE (PCRE2_UTF | PCRE2_UCP)

struct problem {
    int code;
    size_t offset;
};

static bool compile(struct weir_code *result, const char *pattern, uint32_t options,
                    struct problem *problem)
{
    size_t jit_size = 0;

    result->code = pcre2_compile((PCRE2_SPTR)pattern, PCRE2_ZERO_TERMINATED, options,
                                 &problem->code, &problem->offset, NULL);
    /* Where the system or the pattern forbids the JIT, the interpreter gives the same answers. */
    if (result->code && pcre2_jit_compile(result->code, PCRE2_JIT_COMPLETE) == 0)
        pcre2_pattern_info(result->code, PCRE2_INFO_JITSIZE, &jit_size);
    result->jit = jit_size > 0;
    return result->code;
}

static int explain(const char *pattern, const struct problem *problem, struct weir_error *error)
{
    size_t end = WEIR_MIN(problem->offset, strlen(pattern));
    size_t start = end > 30 ? end - 30 : 0;
    PCRE2_UCHAR cause[160];

    pcre2_get_error_message(problem->code, cause, sizeof(cause));
    return weir_fail(error, EINVAL, "is no regular expression: %s, after \"%.*s\"", cause,
                     (int)(end - start), pattern + start);
}

static uint32_t info(const struct weir_expression *expression, uint32_t what)
{
    uint32_t value = 0;

    pcre2_pattern_info(expression->quick.code, what, &value);
    return value;
}

static bool compile_both(struct weir_expression *expression, const char *pattern, uint32_t options,
                         struct problem *problem)
{
    bool bytewise = weir_is_ascii(pattern, strlen(pattern)) &&
                    compile(&expression->quick, pattern, options, problem);

    options |= UNICODE;
    if (!bytewise && !compile(&expression->quick, pattern, options, problem))
        return false;
    /* A very long pattern has no room for callouts. The match limit alone bounds it then. */
    return compile(&expression->metered, pattern, options | PCRE2_AUTO_CALLOUT, problem) ||
           compile(&expression->metered, pattern, options, problem);
}

int weir_expression_compile(struct weir_expression *expression, const char *pattern, unsigned flags,
                            struct weir_error *error)
{
    uint32_t options = PCRE2_DUPNAMES | PCRE2_NEVER_BACKSLASH_C | PCRE2_ALT_CIRCUMFLEX |
                       (flags & WEIR_EXPRESSION_MULTILINE ? PCRE2_MULTILINE : 0);
    bool built_in = flags & WEIR_EXPRESSION_BUILT_IN;
    struct problem problem;

    if (!(built_in ? compile(&expression->quick, pattern, options, &problem)
                   : compile_both(expression, pattern, options, &problem)))
        return explain(pattern, &problem, error);

    expression->groups = info(expression, PCRE2_INFO_CAPTURECOUNT);
    if (expression->groups > WEIR_MAX_GROUPS)
        return weir_fail(error, EINVAL, "has more than %d capturing groups", WEIR_MAX_GROUPS);
    if (built_in)
        expression->starts = WEIR_LINEAR;
    else if (info(expression, PCRE2_INFO_ALLOPTIONS) & PCRE2_ANCHORED)
        expression->starts = WEIR_STARTS_ONCE;
    else if (info(expression, PCRE2_INFO_FIRSTCODETYPE) == 2)
        expression->starts = WEIR_STARTS_AT_LINES;
    else
        expression->starts = WEIR_STARTS_ANYWHERE;
    return 0;
}

void weir_expression_release(struct weir_expression *expression)
{
    pcre2_code_free(expression->quick.code);
    pcre2_code_free(expression->metered.code);
}

void weir_expression_names(const struct weir_expression *expression, weir_group_visitor *visit,
                           void *context)
{
    uint32_t size = info(expression, PCRE2_INFO_NAMEENTRYSIZE);
    const uint8_t *entry;

    pcre2_pattern_info(expression->quick.code, PCRE2_INFO_NAMETABLE, (void *)&entry);
    for (uint32_t left = info(expression, PCRE2_INFO_NAMECOUNT); left > 0; left--, entry += size)
        visit(context, (const char *)entry + 2, entry[0] << 8 | entry[1]);
}

static int meter(pcre2_callout_block *block, void *context)
{
    struct weir_searcher *searcher = context;
    size_t here = block->current_position, before = searcher->position;

    searcher->position = here;
    searcher->steps_left -= 1 + (int64_t)(WEIR_MAX(here, before) - WEIR_MIN(here, before)) / 8;
    return searcher->steps_left < 0 ? PCRE2_ERROR_CALLOUT : 0;
}

bool weir_searcher_init(struct weir_searcher *searcher)
{
    searcher->context = pcre2_match_context_create(NULL);
    searcher->data = pcre2_match_data_create(WEIR_MAX_GROUPS + 1, NULL);
    if (!searcher->context || !searcher->data)
        return false;
    searcher->offsets = pcre2_get_ovector_pointer(searcher->data);
    /* Without a stack of its own, the JIT makes do with a small one. */
    searcher->stack = pcre2_jit_stack_create(32 << 10, STACK_SIZE, NULL);
    pcre2_jit_stack_assign(searcher->context, NULL, searcher->stack);
    pcre2_set_heap_limit(searcher->context, 8 * STACK_SIZE >> 10);
    pcre2_set_callout(searcher->context, meter, searcher);
    return true;
}

void weir_searcher_release(struct weir_searcher *searcher)
{
    pcre2_match_context_free(searcher->context);
    pcre2_match_data_free(searcher->data);
    pcre2_jit_stack_free(searcher->stack);
}

void weir_searcher_begin(struct weir_searcher *searcher)
{
    searcher->steps_left = STEPS_PER_LINE;
    searcher->gave_up = false;
}

static int run(struct weir_searcher *searcher, const struct weir_code *code,
               const struct weir_subject *subject, uint32_t limit)
{
    pcre2_set_match_limit(searcher->context, limit);
    return (code->jit ? pcre2_jit_match : pcre2_match)(code->code, (PCRE2_SPTR)subject->text,
                                                       subject->length, 0, PCRE2_NO_UTF_CHECK,
                                                       searcher->data, searcher->context);
}

/* 0 if the quick code is not to be tried. */
static uint32_t quick_limit(const struct weir_expression *expression,
                            const struct weir_subject *subject)
{
    size_t step = subject->length + 1;

    if (expression->starts == WEIR_LINEAR)
        return STEPS_PER_LINE;
    if (!subject->ascii)
        return 0;
    if (expression->starts != WEIR_STARTS_ONCE)
        step *= expression->starts == WEIR_STARTS_AT_LINES ? subject->lines + 1 : step;
    /* A shift for a division, which would cost as much as a search that fails. */
    return (uint64_t)QUICK_WORK >> (63 - __builtin_clzll(step));
}

bool weir_search(struct weir_searcher *searcher, const struct weir_expression *expression,
                 const struct weir_subject *subject)
{
    uint32_t limit = quick_limit(expression, subject);
    int result = PCRE2_ERROR_MATCHLIMIT;

    if (searcher->gave_up)
        return false;
    if (limit > 0)
        result = run(searcher, &expression->quick, subject, limit);
    if (result == PCRE2_ERROR_MATCHLIMIT && expression->metered.code) {
        searcher->position = 0;
        result = run(searcher, &expression->metered, subject, STEPS_PER_LINE);
    }
    searcher->gave_up = result < PCRE2_ERROR_NOMATCH;
    return result > 0;
}
