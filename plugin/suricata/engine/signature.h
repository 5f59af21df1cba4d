/* SPDX-License-Identifier: GPL-2.0-only */
/* When Suricata runs a signature, as its hook, type and flags say. Only listed ones are relied on.
 */
#pragma once

#include "suricata/engine/compat.h"

enum weir_stage {
    WEIR_STAGE_UNKNOWN,   /* not even its addresses and ports are relied on */
    WEIR_STAGE_EARLY,     /* on each packet, whatever the state of its flow */
    WEIR_STAGE_DETECTION, /* on each packet that Suricata inspects */
    WEIR_STAGE_PASSED,    /* on transactions, frames or a flow's first packets: never skipped */
};

enum weir_stage weir_stage_of(const Signature *signature);

/* Whether it is a "=>" rule, which can match on a packet from its destination to its source. */
bool weir_spans_both_directions(const Signature *signature);
