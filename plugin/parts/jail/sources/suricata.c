// SPDX-License-Identifier: GPL-2.0-only
#include "parts/jail/sources/suricata.h"

#include "core/feed_format.h"
#include "core/rundir.h"
#include "core/text.h"
#include "parts/jail/fd_broker.h"

#include <stdio.h>
#include <string.h>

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

static int read_actions(const struct weir_node *node, const struct weir_field *field, void *value,
                        struct weir_error *error)
{
    static const char *const words[] = {"alert", "drop", "reject"};
    int result = weir_field_texts(node, field, value, error);

    for (size_t i = 0; !result && i < weir_node_count(node); i++) {
        if (weir_word_index(weir_node_item(node, i)->value, words, WEIR_COUNT(words)) < 0)
            return weir_node_expected(weir_node_item(node, i), error, "drop, reject or alert");
    }
    return result;
}

static int read_direction(const struct weir_node *node, const struct weir_field *field, void *value,
                          struct weir_error *error)
{
    static const char *const words[] = {[WEIR_ALERT_ANY] = "any",
                                        [WEIR_ALERT_INCOMING] = "incoming",
                                        [WEIR_ALERT_OUTGOING] = "outgoing"};
    int index = node->value ? weir_word_index(node->value, words, WEIR_COUNT(words)) : -1;

    if (index < 0)
        return weir_node_expected(node, error, "incoming, outgoing or any");
    *(enum weir_alert_direction *)value = index;
    return 0;
}

static int read_choice(struct weir_alert_choice *choice, unsigned jail,
                       const struct weir_node *node, struct weir_error *error)
{
    static const struct weir_field fields[] = {
        {"sids", read_sids, offsetof(struct weir_alert_choice, sids), 0, 0},
        {"ignore-sids", read_sids, offsetof(struct weir_alert_choice, ignored), 0, 0},
        {"classes", weir_field_texts, offsetof(struct weir_alert_choice, classes), 0, 0},
        {"severity", weir_field_number, offsetof(struct weir_alert_choice, severity), 1, 255},
        {"action", read_actions, offsetof(struct weir_alert_choice, actions), 0, 0},
        {"metadata", weir_field_texts, offsetof(struct weir_alert_choice, metadata), 0, 0},
        {"message", weir_field_texts, offsetof(struct weir_alert_choice, messages), 0, 0},
        {"direction", read_direction, offsetof(struct weir_alert_choice, direction), 0, 0},
        {"handshake", weir_field_bool, offsetof(struct weir_alert_choice, handshake), 0, 0},
        {"tunnels", weir_field_bool, offsetof(struct weir_alert_choice, tunnels), 0, 0},
    };

    *choice = (struct weir_alert_choice){.jail = jail, .handshake = true};

    int result = node->value ? 0 : weir_node_read(node, fields, WEIR_COUNT(fields), choice, error);

    /* Most rule sets also report harmless traffic, so "all" must be asked for. */
    if (!result && !choice->sids.count && !choice->severity && !weir_node_count(choice->classes) &&
        !weir_node_count(choice->actions) && !weir_node_count(choice->metadata) &&
        !weir_node_count(choice->messages))
        return weir_node_fail(
            node, error,
            "must choose alerts by sids, classes, severity, action, metadata or message");
    return result;
}

static int configure(void *self, const struct weir_source_setup *setup, struct weir_error *error)
{
    struct weir_alert_settings *settings = self;
    int result = 0;

    if (!(settings->run_dir = strdup(setup->run_dir)))
        return weir_fail(error, ENOMEM, "out of memory");
    for (size_t i = 0; !result && i < setup->count; i++)
        result = read_choice(&settings->choices[settings->count++], setup->subscribers[i].jail,
                             setup->subscribers[i].value, error);
    return result;
}

static int pass_socket(const struct sockaddr_un *address, void *reply, struct weir_error *error)
{
    int fd = weir_rundir_open(address, SOCK_SEQPACKET | SOCK_NONBLOCK);

    if (fd >= 0)
        weir_fd_reply_add(reply, address->sun_path, fd);
    return 0;
}

/* Connects to each plugin. The worker closes the connections that it already has. */
static int open_all(void *self, uint64_t request, struct weir_fd_reply *reply,
                    struct weir_error *error)
{
    const struct weir_alert_settings *settings = self;

    return weir_rundir_each(settings->run_dir, "*" WEIR_FEED_SUFFIX, pass_socket, reply, error);
}

static void release(void *self)
{
    struct weir_alert_settings *settings = self;

    for (size_t i = 0; i < settings->count; i++) {
        free(settings->choices[i].sids.items);
        free(settings->choices[i].ignored.items);
    }
    free(settings->run_dir);
}

static const char *const remarks[WEIR_MAX_SOURCE_COUNTERS] = {
    [WEIR_ALERT_COUNT_NO_OUTSIDE_END] =
        "chosen alerts failed nobody: both ends or neither are in HOME_NET, or the outside one is "
        "the rule's target",
    [WEIR_ALERT_COUNT_NO_HANDSHAKE] =
        "chosen alerts failed nobody: with no TCP handshake, as on a SYN or UDP, the source may "
        "be forged; see `handshake`",
    [WEIR_ALERT_COUNT_TUNNELLED] =
        "chosen alerts failed nobody: they came out of a tunnel; see `tunnels`",
    [WEIR_ALERT_COUNT_OTHER_DIRECTION] =
        "chosen alerts failed nobody: the other end opened the connection; see `direction`",
};

const struct weir_source_kind weir_suricata_source = {
    .key = "suricata",
    .counters = (const char *const[]){[WEIR_ALERT_COUNT_CONNECTED] = "connected",
                                      [WEIR_ALERT_COUNT_ALL] = "alerts",
                                      [WEIR_ALERT_COUNT_CHOSEN] = "chosen",
                                      [WEIR_ALERT_COUNT_NO_OUTSIDE_END] = "no_outside_end",
                                      [WEIR_ALERT_COUNT_NO_HANDSHAKE] = "no_handshake",
                                      [WEIR_ALERT_COUNT_TUNNELLED] = "tunnelled",
                                      [WEIR_ALERT_COUNT_OTHER_DIRECTION] = "other_direction",
                                      NULL},
    .remarks = remarks,
    .first_own_counter = WEIR_ALERT_COUNT_CHOSEN,
    .gives_failures = true,
    .size = sizeof(struct weir_alert_settings),
    .configure = configure,
    .open = open_all,
    .release = release,
};
