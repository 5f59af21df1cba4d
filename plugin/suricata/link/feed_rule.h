/* SPDX-License-Identifier: GPL-2.0-only */
/* Describes each rule that alerts once, so that a queued alert holds only a pointer. */
#pragma once

/* A JSON object with the class, message and metadata. It is never freed, since its alerts may
 * outlast a rule reload. NULL if memory ran out. For any thread. */
const char *weir_feed_rule(const char *text, const char *message);
