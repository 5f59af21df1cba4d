// SPDX-License-Identifier: GPL-2.0-only
/* Settings, small values and EVE text. */
#include "fuzz.h"

#include "core/eve_text.h"
#include "core/log.h"
#include "core/part.h"
#include "core/prefix_set.h"
#include "core/text.h"
#include "parts/jail/nodes.h"
#include "parts/schema.h"

extern const struct weir_part weir_ban_part, weir_jail_part, weir_host_part, weir_fleet_part;
extern const struct weir_part weir_action_part;

/* The worker gets its settings this way. */
static void check_copy(const struct weir_node *tree)
{
    json_auto_t *packed = weir_node_pack(tree, true);
    WEIR_NODE struct weir_node *copy = weir_node_unpack(packed, NULL);
    json_auto_t *again = weir_node_pack(copy, true);

    CHECK(json_equal(packed, again));
}

/* weir.yaml, "===", and more.yaml for it to include. */
TARGET(settings)
{
    const struct weir_part *parts[] = {&weir_ban_part, &weir_jail_part, &weir_host_part,
                                       &weir_fleet_part, &weir_action_part};
    struct weir_error error = {""};
    WEIR_SETTINGS(settings);

    write_file(SCRATCH "/weir.yaml", take_until(&input, "===\n"));
    write_file(SCRATCH "/more.yaml", input);
    CHECK(weir_settings_read(&settings, SCRATCH "/weir.yaml", &error) == 0 || *error.text);
    CHECK(weir_settings_check(&settings, &error) == 0 || *error.text);
    check_copy(settings.tree);
    for (size_t i = 0; i < WEIR_COUNT(parts); i++) {
        *error.text = '\0';
        CHECK(parts[i]->check(&settings, &error) >= 0 || *error.text);
    }
}

static bool bit_of(const struct weir_prefix *prefix, unsigned bit)
{
    return prefix->bytes[bit / 8] & 0x80 >> bit % 8;
}

static bool covers_bit_by_bit(const struct weir_prefix *outer, const struct weir_prefix *inner)
{
    for (unsigned bit = 0; bit < outer->length; bit++) {
        if (bit_of(outer, bit) != bit_of(inner, bit))
            return false;
    }
    return outer->length <= inner->length &&
           weir_prefix_is_ipv4(outer) == weir_prefix_is_ipv4(inner);
}

static void check_prefix(const struct weir_prefix *prefix)
{
    char text[WEIR_PREFIX_SIZE];
    struct weir_prefix again;
    struct weir_error error;

    CHECK(prefix->length <= 128);
    for (unsigned bit = prefix->length; bit < 128; bit++)
        CHECK(!bit_of(prefix, bit));
    CHECK(!weir_prefix_read(weir_prefix_text(prefix, text), &again, &error));
    CHECK(!memcmp(prefix, &again, sizeof(again)));
}

/* Prefixes between blanks. The first is looked for among the others, as in ignoreip. */
TARGET(address)
{
    struct weir_prefix all[8];
    size_t count = 0;
    bool meets = false;

    while (input.size && count < WEIR_COUNT(all)) {
        struct input word = take_until(&input, " ");
        WEIR_FREE char *copy = copy_of(word);

        if (weir_prefix_parse(copy, word.size, &all[count]))
            check_prefix(&all[count++]);
    }
    if (count < 2)
        return;
    for (size_t i = 1; i < count; i++) {
        CHECK(weir_prefix_covers(&all[i], all) == covers_bit_by_bit(&all[i], all));
        meets |= covers_bit_by_bit(&all[i], all) || covers_bit_by_bit(all, &all[i]);
    }

    struct weir_prefix_set others = {.list = {all + 1, count - 1, count - 1}};

    weir_prefix_set_sort(&others);
    CHECK(weir_prefix_set_overlaps(&others, all) == meets);
}

TARGET(duration)
{
    WEIR_FREE char *text = text_of(input);
    char written[WEIR_DURATION_SIZE];
    int64_t time, again;
    bool yes;

    if (weir_parse_duration(text, &time)) {
        CHECK(time >= WEIR_FOREVER);
        /* The text leaves out what is below a second, unless that is all. */
        CHECK(weir_parse_duration(weir_duration_text(time, written), &again));
        CHECK(again == (time < 1000 ? time : time - time % 1000));
    }
    if (weir_parse_seconds(text, &again))
        CHECK(again == time && again >= 0);
    if (weir_parse_number(text, 0, UINT32_MAX, &again) && !text[strspn(text, "0123456789")])
        CHECK(time == again * 1000);
    if (weir_parse_bool(text, &yes))
        CHECK(yes == (strchr("yYtT1", *text) || !strcasecmp(text, "on")));
}

static void check_member(const json_t *member, struct input original)
{
    json_auto_t *expected = weir_json_bytes(original.at, original.size);

    CHECK(json_equal(member, expected));
    CHECK(is_utf8(json_string_value(member), json_string_length(member)));
    if (is_utf8(original.at, original.size))
        CHECK(json_string_length(member) == original.size &&
              !memcmp(json_string_value(member), original.at, original.size));
}

/* A signature, a text, and JSON for further metadata, each on a line. */
TARGET(eve)
{
    WEIR_FREE char *signature = text_of(take_until(&input, "\n"));
    struct input value = take_until(&input, "\n");
    json_auto_t *metadata =
        json_pack("{s:o?, s:o}", "more", json_loadb(input.at, input.size, 0, NULL), "text",
                  weir_json_bytes(value.at, value.size));
    struct weir_alert alert = {.signature = signature,
                               .category = "",
                               .src_ip = "192.0.2.1",
                               .dest_ip = "192.0.2.2",
                               .metadata = metadata};
    struct weir_eve_text text = {0};
    json_t *read_signature, *read_value;

    CHECK(weir_eve_format(&text, &alert, 1));
    for (size_t i = 0; i < text.count; i++)
        CHECK((int8_t)text.items[i] >= ' ');

    json_auto_t *record =
        json_loadb(text.items, text.count, JSON_ALLOW_NUL | JSON_REJECT_DUPLICATES, NULL);

    CHECK(!json_unpack(record, "{s:{s:o, s:{s:[o!]}}}", "alert", "signature", &read_signature,
                       "metadata", "text", &read_value));
    check_member(read_signature, (struct input){signature, strlen(signature)});
    check_member(read_value, value);
    free(text.items);
    weir_make_printable(signature);
    CHECK(!strpbrk(signature, "\a\b\r\x1b\x7f") && !strstr(signature, "\xc2\x9b"));
}
