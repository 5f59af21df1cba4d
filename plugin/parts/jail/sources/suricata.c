// SPDX-License-Identifier: GPL-2.0-only
#include "sources/suricata_choice.h"

#include "core/text.h"

#include <stdio.h>
#include <string.h>
#include <strings.h>

static bool parse_range(const char *text, struct weir_sid_range *range)
{
    char first[32];
    const char *dash = strchr(text, '-');

    if (strlen(text) >= sizeof(first))
        return false;
    snprintf(first, sizeof(first), "%.*s", (int)strcspn(text, "-"), text);
    return weir_parse_number(first, 1, UINT32_MAX, &range->first) &&
           weir_parse_number(dash ? dash + 1 : text, range->first, UINT32_MAX, &range->last);
}

static int read_sids(const struct weir_node *node, const struct weir_field *field, void *value,
                     struct weir_error *error)
{
    weir_sid_ranges *ranges = value;
    int result = weir_field_texts(node, field, (void *)&node, error);

    for (size_t i = 0; !result && i < weir_node_count(node); i++) {
        const struct weir_node *item = weir_node_item(node, i);
        struct weir_sid_range range;

        if (!parse_range(item->value, &range))
            return weir_node_expected(item, error, "a sid, or a range such as 2000000-2099999");
        if (!WEIR_PUSH(*ranges, range))
            return weir_fail(error, ENOMEM, "out of memory");
    }
    return result;
}

int weir_alert_choice_read(struct weir_alert_choice *choice, unsigned jail,
                           const struct weir_node *node, struct weir_error *error)
{
    static const struct weir_field fields[] = {
        {"sids", read_sids, offsetof(struct weir_alert_choice, sids), 0, 0},
        {"ignore-sids", read_sids, offsetof(struct weir_alert_choice, ignored), 0, 0},
        {"classes", weir_field_texts, offsetof(struct weir_alert_choice, classes), 0, 0},
        {"severity", weir_field_number, offsetof(struct weir_alert_choice, severity), 1, 255},
        {"handshake", weir_field_bool, offsetof(struct weir_alert_choice, handshake), 0, 0},
        {"tunnels", weir_field_bool, offsetof(struct weir_alert_choice, tunnels), 0, 0},
    };

    *choice = (struct weir_alert_choice){.jail = jail, .handshake = true};

    int result = node->value ? 0 : weir_node_read(node, fields, WEIR_COUNT(fields), choice, error);

    /* Most rule sets also report harmless traffic, so "all" must be asked for. */
    if (!result && !choice->sids.count && !weir_node_count(choice->classes) && !choice->severity)
        return weir_node_fail(node, error, "must choose alerts by sids, classes or severity");
    return result;
}

void weir_alert_choice_free(struct weir_alert_choice *choice)
{
    free(choice->sids.items);
    free(choice->ignored.items);
}

static bool has_sid(const weir_sid_ranges *ranges, int64_t sid)
{
    for (size_t i = 0; i < ranges->count; i++) {
        if (ranges->items[i].first <= sid && sid <= ranges->items[i].last)
            return true;
    }
    return false;
}

bool weir_alert_is_chosen(const struct weir_alert_choice *choice, int64_t sid, const char *class,
                          int64_t severity)
{
    bool chosen = has_sid(&choice->sids, sid) || (choice->severity && severity <= choice->severity);

    for (size_t i = 0; !chosen && i < weir_node_count(choice->classes); i++)
        chosen = !strcasecmp(weir_node_item(choice->classes, i)->value, class);
    return chosen && !has_sid(&choice->ignored, sid);
}
