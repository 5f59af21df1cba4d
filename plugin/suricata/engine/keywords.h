/* SPDX-License-Identifier: GPL-2.0-only */
/* Turns the keywords of a loaded signature into conditions of the rule model. Keywords are
 * found by name, since their numbers change between releases. */
#pragma once

#include "suricata/engine/compat.h"

#include "suricata/offload/rule.h"

/* False if the signature cannot match a packet that the kernel would skip. */
bool weir_read_keywords(const Signature *signature, struct weir_rule *rule);

/* False if it has a keyword that weir does not know. None of its keywords is then relied on. */
bool weir_keywords_listed(const Signature *signature);

/* True if, in IPS mode, it may drop a packet for a fault that the kernel does not look for. */
bool weir_drops_for_unseen_fault(const Signature *signature);

/* Whether the flowbits and flowints that the signature tests let it match now. */
bool weir_vars_allow(const Signature *signature, DetectEngineThreadCtx *detector, Packet *packet);

/* Walks one of a signature's keyword lists. */
#define WEIR_EACH_KEYWORD(keyword, signature, list)                                                \
    for (const SigMatchData *keyword = (signature)->sm_arrays[list]; keyword;                      \
         (keyword) = (keyword)->is_last ? NULL : (keyword) + 1)

static inline bool weir_keyword_is(const SigMatchData *keyword, const char *name)
{
    return !strcmp(sigmatch_table[keyword->type].name, name);
}
