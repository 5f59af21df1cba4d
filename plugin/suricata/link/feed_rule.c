// SPDX-License-Identifier: GPL-2.0-only
#include "suricata/link/feed_rule.h"

#include "core/feed_format.h"
#include "core/rule_text.h"
#include "core/text.h"

#include <pthread.h>
#include <string.h>

#define MESSAGE_MAX 1024
/* Leaves room for the rest of an alert. */
#define DESCRIPTION_MAX (WEIR_FEED_MESSAGE_MAX - 512)

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static json_t *described; /* by the rule's text */

static json_t *describe(const char *text, const char *message)
{
    json_auto_t *rule = weir_rule_labels(text);

    json_object_set_new(rule, "message", weir_json_bytes(message, strnlen(message, MESSAGE_MAX)));
    if (json_dumpb(rule, NULL, 0, JSON_COMPACT) > DESCRIPTION_MAX)
        json_object_update_new(rule, weir_rule_labels(NULL));

    WEIR_FREE char *dumped = json_dumps(rule, JSON_COMPACT);

    return json_string(dumped);
}

const char *weir_feed_rule(const char *text, const char *message)
{
    pthread_mutex_lock(&lock);
    described = described ? described : json_object();
    if (!json_object_get(described, text))
        json_object_set_new_nocheck(described, text, describe(text, message));

    const char *found = json_string_value(json_object_get(described, text));

    pthread_mutex_unlock(&lock);
    return found;
}
