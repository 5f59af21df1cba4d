/* SPDX-License-Identifier: GPL-2.0-only */
/* What the files that read a signature's keywords share. */
#pragma once

#include "suricata/engine/compat.h"

#include "suricata/offload/rule.h"

/* Adds a keyword's conditions to the rule. False if it can never match a skipped packet. */
typedef bool weir_reader(const void *data, struct weir_rule *rule);

static inline const SigMatchData *weir_next_keyword(const SigMatchData *keyword)
{
    return keyword->is_last ? NULL : keyword + 1;
}

/* Walks one of a signature's keyword lists. */
#define WEIR_EACH_KEYWORD(keyword, signature, list)                                                \
    for (const SigMatchData *keyword = (signature)->sm_arrays[list]; keyword;                      \
         (keyword) = weir_next_keyword(keyword))

/* A packet buffer, such as tcp.hdr. A signature lists them in the order in which Suricata checks
 * them, and its keyword lists among them. */
typedef DetectEnginePktInspectionEngine weir_buffer;

static inline const weir_buffer *weir_buffer_from(const weir_buffer *engine)
{
    while (engine && engine->sm_list < DETECT_SM_LIST_MAX)
        engine = engine->next;
    return engine;
}

static inline const weir_buffer *weir_first_buffer(const Signature *signature)
{
    return weir_buffer_from(signature->pkt_inspect);
}

static inline const weir_buffer *weir_next_buffer(const weir_buffer *engine)
{
    return weir_buffer_from(engine->next);
}

static inline bool weir_keyword_is(const SigMatchData *keyword, const char *name)
{
    return !strcmp(sigmatch_table[keyword->type].name, name);
}

/* A transform makes it another buffer. */
static inline bool weir_buffer_is(const weir_buffer *engine, const char *name)
{
    return engine->sm_list == DetectBufferTypeGetByName(name);
}

/* Checks past the limit are left out, as if they always matched. */
static inline bool weir_add_check(struct weir_rule *rule, struct weir_check check)
{
    if (rule->check_count < WEIR_OPS_MAX)
        rule->checks[rule->check_count++] = check;
    return true;
}
