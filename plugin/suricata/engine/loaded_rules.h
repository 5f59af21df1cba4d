/* SPDX-License-Identifier: GPL-2.0-only */
/* What the link and the status need to know of the rules that Suricata has loaded. */
#pragma once

#include "suricata/engine/compat.h"

/* Notes the engine's classes, and warns of a rule that has the sid of one of weir's records. */
void weir_loaded_rules_read(const DetectEngineCtx *engine);

/* How many there are, or -1 until they are loaded. */
int64_t weir_loaded_rules_count(void);

/* Answers WEIR_FEED_ASK_CLASSES, once rules are loaded. Never waits. */
void weir_loaded_rules_send_classes(int fd);
