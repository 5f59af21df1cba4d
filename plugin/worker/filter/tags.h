/* SPDX-License-Identifier: GPL-2.0-only */
/* fail2ban's tags, such as <HOST>: the groups that they stand for, and what those captured. */
#pragma once

#include "worker/filter/expression.h"

enum weir_role {
    /* In rising order of precedence as the offender. */
    WEIR_ROLE_DNS,
    WEIR_ROLE_IP6,
    WEIR_ROLE_IP4,

    WEIR_ROLE_CIDR,
    WEIR_ROLE_ID,
    WEIR_ROLE_USER,
    WEIR_ROLE_CONTENT,
    WEIR_ROLE_CONNECTION,
    WEIR_ROLE_NOFAIL,
    WEIR_ROLE_FORGET,
    WEIR_ROLE_GAINED,
    WEIR_ROLE_SKIPPED,
    WEIR_ROLES,
};

struct weir_binding {
    uint8_t role, group;
    bool alternative; /* <F-ALT_...> */
};

struct weir_tagged {
    char *text; /* as written */
    struct weir_expression expression;
    struct weir_binding bindings[WEIR_MAX_GROUPS]; /* alternatives last */
    size_t binding_count;
    uint32_t roles; /* a bit for each that has a group of its own */
};

struct weir_captures {
    struct weir_filter_text of[WEIR_ROLES]; /* the start is NULL where nothing was captured */
};

/* Returns a pattern to be freed, or NULL if memory ran out. */
char *weir_tags_expand(const char *text, bool host_names);

/* Finds the roles of the compiled expression's groups. */
void weir_tags_bind(struct weir_tagged *tagged);

/* After a match, replaces the captures for which the expression has a group. */
void weir_tags_capture(const struct weir_tagged *tagged, const struct weir_searcher *searcher,
                       const struct weir_subject *subject, struct weir_captures *captures);

static inline bool weir_captures_name_offender(const struct weir_captures *captures)
{
    return captures->of[WEIR_ROLE_IP4].start || captures->of[WEIR_ROLE_IP6].start ||
           captures->of[WEIR_ROLE_DNS].start || captures->of[WEIR_ROLE_ID].start;
}
