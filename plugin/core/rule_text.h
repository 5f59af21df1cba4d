/* SPDX-License-Identifier: GPL-2.0-only */
/* Reads options from the text of a Suricata rule. */
#pragma once

#include <jansson.h>

/* {"class": NAME, "metadata": ["KEY VALUE", ...]}. The text may be NULL. */
json_t *weir_rule_labels(const char *rule);
