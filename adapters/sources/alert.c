// SPDX-License-Identifier: GPL-2.0-only
#include "sources/alert.h"

#include <string.h>

static bool has_sid(const weir_sid_ranges *ranges, int64_t sid)
{
    for (size_t i = 0; i < ranges->count; i++) {
        if (ranges->items[i].first <= sid && sid <= ranges->items[i].last)
            return true;
    }
    return false;
}

static bool equals(const char *text, const char *wanted)
{
    return !strcasecmp(text, wanted);
}

static bool contains(const char *text, const char *wanted)
{
    return strcasestr(text, wanted);
}

/* A rule that rejects a packet drops it too. */
static bool is_action(const char *action, const char *wanted)
{
    return equals(action, wanted) || (equals(action, "reject") && equals(wanted, "drop"));
}

/* A key alone stands for any of its values. */
static bool is_entry(const char *entry, const char *wanted)
{
    size_t size = strlen(wanted);

    return !strncasecmp(entry, wanted, size) && (!entry[size] || entry[size] == ' ');
}

static bool fits_any(const char *text, const struct weir_node *list,
                     bool (*fits)(const char *, const char *))
{
    for (size_t i = 0; text && i < weir_node_count(list); i++) {
        if (fits(text, weir_node_item(list, i)->value))
            return true;
    }
    return false;
}

bool weir_alert_is_chosen(const struct weir_alert_choice *choice,
                          const struct weir_rule_alert *alert)
{
    bool chosen = has_sid(&choice->sids, alert->sid) ||
                  (choice->severity && alert->severity <= choice->severity) ||
                  fits_any(alert->class, choice->classes, equals) ||
                  fits_any(alert->action, choice->actions, is_action) ||
                  fits_any(alert->message, choice->messages, contains);

    for (size_t i = 0; !chosen && i < json_array_size(alert->metadata); i++)
        chosen = fits_any(json_string_value(json_array_get(alert->metadata, i)), choice->metadata,
                          is_entry);
    return chosen && !has_sid(&choice->ignored, alert->sid);
}

const char *weir_alert_offender(const struct weir_alert_choice *choice,
                                const struct weir_rule_alert *alert, enum weir_alert_counter *cause)
{
    int outside = alert->ends[0].home != 0;
    int opener = choice->direction == WEIR_ALERT_INCOMING ? outside : !outside;

    if (alert->ends[0].home == alert->ends[1].home || alert->ends[outside].target)
        *cause = WEIR_ALERT_COUNT_NO_OUTSIDE_END;
    else if (choice->direction != WEIR_ALERT_ANY && alert->client != opener)
        *cause = WEIR_ALERT_COUNT_OTHER_DIRECTION;
    else if (alert->tunnel && !choice->tunnels)
        *cause = WEIR_ALERT_COUNT_TUNNELLED;
    else if (choice->handshake && !alert->handshake)
        *cause = WEIR_ALERT_COUNT_NO_HANDSHAKE;
    else
        return alert->ends[outside].ip;
    return NULL;
}
