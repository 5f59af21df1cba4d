// SPDX-License-Identifier: GPL-2.0-only
/* Ports, block lists and the fleet's records. */
#include "fuzz.h"

#include "parts/ban/blocklist.h"
#include "parts/ban/kernel/port_scope.h"
#include "parts/fleet/record.h"

static bool has_port(const struct weir_ban_scope *scope, int64_t port)
{
    for (size_t i = 0; i < scope->count; i++) {
        if (scope->ranges[i].first <= port && port <= scope->ranges[i].last)
            return true;
    }
    return !scope->count;
}

/* A line of ports, and one of protocols. */
TARGET(ports)
{
    WEIR_FREE char *ports = text_of(take_until(&input, "\n")), *protocols = text_of(input);
    struct weir_port_scope port_scope, again;
    struct weir_error error;
    int64_t port;

    if (weir_port_scope_parse(ports, protocols, &port_scope, &error) < 0)
        return;
    for (size_t i = 0; i < port_scope.value.count; i++) {
        CHECK(port_scope.value.ranges[i].first <= port_scope.value.ranges[i].last);
        CHECK(!i || port_scope.value.ranges[i - 1].last + 1 < port_scope.value.ranges[i].first);
    }
    for (char *rest = ports, *word; (word = strsep(&rest, ", \t"));) {
        if (weir_parse_number(word, 1, UINT16_MAX, &port))
            CHECK(has_port(&port_scope.value, port));
    }
    CHECK(!weir_port_scope_parse(port_scope.ports, port_scope.protocols, &again, &error));
    CHECK(again.key == port_scope.key && !strcmp(again.ports, port_scope.ports) &&
          !strcmp(again.protocols, port_scope.protocols));
}

struct taken {
    size_t line, count;
    __uint128_t first, last;
    bool rules; /* which have many prefixes on a line */
};

static __uint128_t number_of(const struct weir_prefix *prefix)
{
    __uint128_t number = 0;

    for (size_t i = 0; i < sizeof(prefix->bytes); i++)
        number = number << 8 | prefix->bytes[i];
    return number;
}

/* The prefixes of one line follow each other without a gap. */
static int take_ban(size_t line, const struct weir_ban *ban, void *data, struct weir_error *error)
{
    struct taken *taken = data;
    __uint128_t first = number_of(&ban->prefix);
    __uint128_t rest = ban->prefix.length == 128 ? 0 : ~(__uint128_t)0 >> ban->prefix.length;

    CHECK(!(first & rest) && line >= taken->line);
    if (taken->count++ && line == taken->line && !taken->rules)
        CHECK(first == taken->last + 1);
    else
        taken->first = first;
    taken->line = line;
    taken->last = first | rest;
    return 0;
}

static void take_complaint(size_t line, const char *why, void *data)
{
    CHECK(*why);
}

static void check_range(struct input word)
{
    WEIR_FREE char *text = text_of(word);
    struct input from = take_until(&word, "-");
    struct taken taken = {0};
    struct weir_blocklist_reader reader = {&(struct weir_ban){0}, take_ban, take_complaint, &taken};
    struct weir_prefix first, last;
    struct weir_error error;

    CHECK(!weir_blocklist_take_word(&reader, text, &error));
    if (taken.count && weir_prefix_parse(from.at, from.size, &first) &&
        weir_prefix_parse(word.at, word.size, &last))
        CHECK(taken.first == number_of(&first) && taken.last == number_of(&last));
}

TARGET(block_list)
{
    struct taken taken = {.rules = memmem(input.at, input.size, "alert", 5) ||
                                   memmem(input.at, input.size, "drop", 4) ||
                                   memmem(input.at, input.size, "reject", 6)};
    struct weir_blocklist_reader reader = {&(struct weir_ban){.jail = "list"}, take_ban,
                                           take_complaint, &taken};
    WEIR_FCLOSE FILE *file = fmemopen((void *)input.at, input.size, "r");
    struct weir_error error;

    CHECK(file);
    CHECK(!weir_blocklist_read(&reader, file, "list", &error) == !memchr(input.at, 0, input.size));
    check_range(take_until(&input, "\n"));
}

/* An expiry can be written and read again. */
TARGET(address_list)
{
    WEIR_FREE char *text = text_of(input);
    char line[WEIR_DATE_SIZE + 16], date[WEIR_DATE_SIZE];
    struct weir_error error;
    WEIR_ADDRESS_LIST(list);

    if (weir_address_list_parse(&list, text, true, &error) < 0)
        return;
    for (size_t i = 0; i < list.count; i++) {
        WEIR_ADDRESS_LIST(again);

        CHECK(!list.items[i].text == (list.items[i].kind == WEIR_ENTRY_PREFIX));
        snprintf(line, sizeof(line), "::1 until %s", weir_date_text(list.items[i].until, date));
        CHECK(!list.items[i].until || (!weir_address_list_parse(&again, line, false, &error) &&
                                       again.items->until == list.items[i].until));
    }
}

/* A node that passes a record on must not change it. */
TARGET(fleet_record)
{
    WEIR_FREE char *text = text_of(input);
    struct weir_error error;
    WEIR_RECORDS(records);

    if (weir_records_parse(&records, text, 0, &error) < 0)
        return;

    WEIR_FREE char *written = weir_record_text(records.items, 0);

    CHECK(written && !weir_records_parse(&records, written, 0, &error));

    const struct weir_fleet_record *one = &records.items[0], *two = &records.items[1];

    CHECK(one->rank == two->rank && one->keep == two->keep);
    CHECK(one->ban.since == two->ban.since && one->ban.expires == two->ban.expires);
    CHECK(!memcmp(&one->ban.prefix, &two->ban.prefix, sizeof(one->ban.prefix)));
    CHECK(!strcmp(one->ban.jail, two->ban.jail) && !strcmp(one->ban.origin, two->ban.origin));
    CHECK(!strcmp(one->ban.ports, two->ban.ports) &&
          !strcmp(one->ban.protocols, two->ban.protocols));
}
