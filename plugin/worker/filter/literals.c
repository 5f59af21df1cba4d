// SPDX-License-Identifier: GPL-2.0-only
/* A wrong literal would lose failures, so any syntax that is not plainly understood gives none. */
#include "worker/filter/literals.h"

#include "worker/filter/bytes.h"

#define MAX_DEPTH 24
#define NO_CHARACTER 0

struct parser {
    const char *at;
    unsigned depth;
    bool lost;
};

enum repeat {
    ONCE,
    ONCE_OR_MORE,
    MAYBE_NEVER
};

static void parse_branches(struct parser *parser, struct weir_literals *result);

static void give_up(struct parser *parser)
{
    parser->lost = true;
    parser->at = "";
}

/* Long literals are rare in logs, and few are quick to look for. */
static size_t worth(const struct weir_literals *set)
{
    size_t shortest = WEIR_MAX_LITERAL;

    for (size_t i = 0; i < set->count; i++)
        shortest = WEIR_MIN(shortest, set->items[i].length);
    return set->count ? (shortest + 1) * WEIR_MAX_LITERALS - set->count : 0;
}

static void keep_better(struct weir_literals *best, const struct weir_literals *other)
{
    if (worth(other) > worth(best))
        *best = *other;
}

static void end_run(struct weir_literals *best, struct weir_literal *run)
{
    if (run->length >= WEIR_MIN_LITERAL)
        keep_better(best, &(struct weir_literals){{*run}, 1});
    run->length = 0;
}

static void extend_run(struct weir_literal *run, char c)
{
    if (run->length < WEIR_MAX_LITERAL && (run->length > 0 || weir_is_word(c)))
        run->text[run->length++] = c;
}

static enum repeat parse_repeat(struct parser *parser)
{
    const char *at = parser->at;
    enum repeat repeat = *at == '+' ? ONCE_OR_MORE : MAYBE_NEVER;

    if (*at == '{') {
        size_t inside = strspn(at + 1, "0123456789, \t");

        if (inside == 0 || at[1 + inside] != '}')
            return ONCE;
        /* Versions of PCRE2 disagree on whether {,3} and { 1} repeat. */
        if (!weir_is_digit(at[1]) || strspn(at + 1, "0123456789,") != inside)
            parser->lost = true;
        repeat = at[1] == '0' ? MAYBE_NEVER : ONCE_OR_MORE;
        at += 1 + inside;
    } else if (*at != '+' && *at != '*' && *at != '?') {
        return ONCE;
    }
    parser->at = at + 1 + (at[1] == '?' || at[1] == '+');
    return repeat;
}

static void skip_class(struct parser *parser)
{
    const char *at = parser->at + (*parser->at == '^');

    for (at += *at == ']'; *at != ']'; at++) {
        bool posix = *at == '[' && at[1] && strchr(":.=", at[1]);

        if (!*at || posix || (*at == '\\' && (!at[1] || strchr("QEc", at[1])))) {
            give_up(parser);
            return;
        }
        at += *at == '\\';
    }
    parser->at = at + 1;
}

static char parse_escape(struct parser *parser)
{
    char c = *parser->at;

    if (c >= ' ' && c <= '~' && !weir_is_word(c))
        return *parser->at++;
    if (c && strchr("dDsSwWbBAZzntrfahH", c))
        parser->at++;
    else if (weir_is_digit(c))
        parser->at += strspn(parser->at, "0123456789");
    else if (c == 'x' && parser->at[1] != '{')
        parser->at += 1 + strspn(parser->at + 1, "0123456789abcdefABCDEF");
    else
        give_up(parser);
    return NO_CHARACTER;
}

static const char *after_name(const char *at, char end)
{
    while (at && weir_is_word(*at))
        at++;
    return at && *at == end ? at + 1 : NULL;
}

/* Reads what follows "(?". True if a match must hold what the group's body matches. */
static bool parse_group_kind(struct parser *parser)
{
    const char *at = parser->at, *rest = at + strspn(at, "ims-");

    if (*rest == ':' || *rest == ')' || *at == '>') {
        parser->at = rest + (*rest != ')');
        return true;
    }
    if ((rest = after_name(weir_after(at + (*at == 'P'), "<"), '>'))) {
        parser->at = rest;
        return true;
    }
    if ((rest = weir_after(at + (*at == '<'), "=")) ||
        (rest = weir_after(at + (*at == '<'), "!")) || (rest = weir_after(at, "P=")) ||
        (rest = after_name(weir_after(at, "("), ')')))
        parser->at = rest;
    else
        give_up(parser);
    return false;
}

static void parse_group(struct parser *parser, struct weir_literals *result)
{
    bool needed = true;

    if (*parser->at == '*' || ++parser->depth > MAX_DEPTH) {
        give_up(parser);
    } else if (*parser->at == '?') {
        parser->at++;
        needed = parse_group_kind(parser);
    }
    parse_branches(parser, result);
    parser->depth--;
    parser->at += *parser->at == ')';
    if (!needed)
        result->count = 0;
}

/* Returns the character that it stands for, if it is one. A group fills inner. */
static char parse_atom(struct parser *parser, struct weir_literals *inner)
{
    char c = *parser->at++;

    inner->count = 0;
    if (c == '\\')
        return parse_escape(parser);
    if (c == '(')
        parse_group(parser, inner);
    else if (c == '[')
        skip_class(parser);
    else if (c >= ' ' && c <= '~' && !strchr(".^$", c))
        return c;
    return NO_CHARACTER;
}

static void parse_sequence(struct parser *parser, struct weir_literals *best)
{
    struct weir_literal run = {0};
    struct weir_literals inner;

    best->count = 0;
    while (*parser->at && *parser->at != '|' && *parser->at != ')') {
        char c = parse_atom(parser, &inner);
        enum repeat repeat = parse_repeat(parser);

        if (repeat != MAYBE_NEVER) {
            keep_better(best, &inner);
            if (c != NO_CHARACTER)
                extend_run(&run, c);
        }
        if (repeat != ONCE || c == NO_CHARACTER)
            end_run(best, &run);
    }
    end_run(best, &run);
}

static void parse_branches(struct parser *parser, struct weir_literals *result)
{
    struct weir_literals branch;

    parse_sequence(parser, result);
    while (*parser->at == '|') {
        parser->at++;
        parse_sequence(parser, &branch);
        if (!result->count || !branch.count || result->count + branch.count > WEIR_MAX_LITERALS) {
            result->count = 0;
            continue;
        }
        memcpy(result->items + result->count, branch.items, branch.count * sizeof(*branch.items));
        result->count += branch.count;
    }
}

void weir_literals_find(const char *pattern, struct weir_literals *literals)
{
    struct parser parser = {.at = pattern};

    parse_branches(&parser, literals);
    if (parser.lost || *parser.at)
        literals->count = 0;
}
