/* SPDX-License-Identifier: GPL-2.0-only */
/* Turns the keywords of a loaded signature into conditions of the rule model. Keywords are
 * found by name, since their numbers change between releases. */
#pragma once

#include "suricata/engine/reader.h"

/* False if the signature cannot match a packet that the kernel would skip. */
bool weir_read_keywords(const Signature *signature, struct weir_rule *rule);

/* False if it has a keyword that weir does not know. None of its keywords is then relied on. */
bool weir_keywords_listed(const Signature *signature);

/* True if, in IPS mode, it may drop a packet for a fault that the kernel does not look for. */
bool weir_drops_for_unseen_fault(const Signature *signature);
