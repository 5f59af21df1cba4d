/* SPDX-License-Identifier: GPL-2.0-only */
/* Keywords that test the payload. */
#pragma once

#include "suricata/engine/reader.h"

weir_reader weir_read_content, weir_read_byte_test, weir_read_byte_jump, weir_read_isdataat,
    weir_read_dsize, weir_read_rpc;

/* For one that may match, and may move the cursor anywhere. */
weir_reader weir_read_opaque;

/* Adds only what Suricata's prefilter looks for in the payload, if anything. */
void weir_read_fast_pattern(const Signature *signature, struct weir_rule *rule);
