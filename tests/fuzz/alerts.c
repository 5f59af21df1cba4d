// SPDX-License-Identifier: GPL-2.0-only
/* The text of rules, and eve.json as `weir jail test` reads it. */
#include "fuzz.h"

#include "cli/jail_alerts.h"
#include "core/address.h"
#include "core/rule_text.h"

/* What follows the text must not be hidden by it, unless its last semicolon is escaped. */
TARGET(rule_text)
{
    WEIR_FREE char *text = text_of(input), *longer = NULL;
    json_auto_t *labels = weir_rule_labels(text);
    const json_t *entries = json_object_get(labels, "metadata"), *entry;
    size_t i;

    json_array_foreach (entries, i, entry)
        CHECK(json_is_null(entry) || !strpbrk(json_string_value(entry), ",;"));
    CHECK(asprintf(&longer, "(%s ; classtype: last ; metadata: a b, c;)", text) > 0);

    json_auto_t *more = weir_rule_labels(longer), *last = json_string("c");

    entries = json_object_get(more, "metadata");
    CHECK(!strcmp(text_in(more, "class"), "last"));
    CHECK(json_equal(json_array_get(entries, json_array_size(entries) - 1), last));
}

/* HOME_NET and a line of classification.config, each on a line, and eve.json. */
TARGET(eve_alerts)
{
    static const char yaml[] =
        "classification-file: " SCRATCH "/classes\n"
        "vars: {address-groups: {LAN: '[10.0.0.0/8,!$DMZ]', DMZ: 10.9.0.0/16, LOOP: $LOOP}}";
    static struct weir_settings settings = {.suricata_file = SCRATCH "/suricata.yaml"};
    static struct weir_node *choice;
    WEIR_FREE char *home = text_of(take_until(&input, "\n")), *printed = NULL;
    FILE *real_out = stdout;
    struct weir_error error = {""};
    struct weir_prefix prefix;
    size_t size;

    if (!choice) {
        choice = tree_of("{sids: 100-200, ignore-sids: 150, classes: attempted-admin, action: drop,"
                         " metadata: a, message: m, direction: incoming}");
        settings.eve.sid_base = 1900000;
        write_file(settings.suricata_file, (struct input){yaml, strlen(yaml)});
    }
    write_file(SCRATCH "/classes", take_until(&input, "\n"));
    write_file(SCRATCH "/eve.json", input);
    CHECK((stdout = open_memstream(&printed, &size)));

    const struct weir_alert_trial trial = {&settings, choice, SCRATCH "/eve.json", home,
                                           .json = true};

    CHECK(weir_try_alerts(&trial, &error) >= 0 || *error.text);
    CHECK(!fclose(stdout));
    stdout = real_out;
    for (struct input rest = {printed, size}; rest.size;) {
        struct input line = take_until(&rest, "\n");
        json_auto_t *failure = json_loadb(line.at, line.size, 0, NULL);
        const char *ip = text_in(failure, "ip");

        CHECK(weir_prefix_parse(ip, strlen(ip), &prefix) && prefix.length == 128);
        CHECK(strcmp(ip, home) != 0 && json_integer_value(json_object_get(failure, "sid")) != 150);
    }
}
