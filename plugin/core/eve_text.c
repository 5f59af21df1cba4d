// SPDX-License-Identifier: GPL-2.0-only
#include "core/eve_text.h"

#include "core/text.h"

#include <string.h>
#include <time.h>

#define FLAGS (JSON_ENCODE_ANY | JSON_COMPACT | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(15))

static int put_bytes(const char *bytes, size_t size, void *data)
{
    struct weir_eve_text *text = data;

    text->short_of_memory |= !WEIR_RESERVE(*text, text->count + size + 1);
    if (text->short_of_memory)
        return -1;
    memcpy(text->items + text->count, bytes, size);
    text->count += size;
    return 0;
}

static void put(struct weir_eve_text *text, const char *literal)
{
    put_bytes(literal, strlen(literal), text);
}

/* Whatever needs an escape is left to Jansson. */
static void put_string(struct weir_eve_text *text, const char *bytes, size_t size)
{
    size_t plain = 0;

    while (plain < size && bytes[plain] >= ' ' && bytes[plain] <= '~' && bytes[plain] != '"' &&
           bytes[plain] != '\\')
        plain++;
    if (plain < size) {
        json_auto_t *string = weir_json_bytes(bytes, size);

        text->short_of_memory |= json_dump_callback(string, put_bytes, text, FLAGS) < 0;
        return;
    }
    put(text, "\"");
    put_bytes(bytes, size, text);
    put(text, "\"");
}

static void put_field(struct weir_eve_text *text, const char *before, const char *value)
{
    put(text, before);
    put_string(text, value, strlen(value));
}

/* Adds to a list, each item with a comma after it. */
static void put_items(struct weir_eve_text *text, const json_t *value)
{
    for (size_t i = 0; i < json_array_size(value); i++)
        put_items(text, json_array_get(value, i));
    if (json_is_array(value) || json_is_null(value))
        return;

    WEIR_FREE char *dumped = json_is_string(value) ? NULL : json_dumps(value, FLAGS);

    if (dumped)
        put_string(text, dumped, strlen(dumped));
    else
        put_string(text, json_string_value(value), json_string_length(value));
    put(text, ",");
}

static void put_metadata(struct weir_eve_text *text, json_t *metadata)
{
    const char *key, *separator = "";
    json_t *value;

    json_object_foreach (metadata, key, value) {
        size_t start = text->count;

        put_field(text, separator, key);
        put(text, ":[");

        size_t empty = text->count;

        put_items(text, value);
        if (text->count == empty) {
            text->count = start;
            continue;
        }
        text->items[text->count - 1] = ']';
        separator = ",";
    }
}

bool weir_eve_format(struct weir_eve_text *text, const struct weir_alert *alert, uint32_t sid_base)
{
    struct timespec now;
    struct tm parts;
    char piece[128];

    text->count = text->short_of_memory = 0;
    clock_gettime(CLOCK_REALTIME, &now);
    strftime(piece, sizeof(piece), "{\"timestamp\":\"%FT%T", gmtime_r(&now.tv_sec, &parts));
    put(text, piece);
    snprintf(piece, sizeof(piece), ".%06ld+0000\",\"event_type\":\"alert\"", now.tv_nsec / 1000);
    put(text, piece);
    put_field(text, ",\"src_ip\":", alert->src_ip);
    put_field(text, ",\"dest_ip\":", alert->dest_ip);
    put_field(text, ",\"alert\":{\"action\":", alert->blocked ? "blocked" : "allowed");
    snprintf(piece, sizeof(piece), ",\"gid\":1,\"signature_id\":%u,\"rev\":1,\"severity\":%d",
             sid_base + alert->sid, alert->severity);
    put(text, piece);
    put_field(text, ",\"signature\":", alert->signature);
    put_field(text, ",\"category\":", alert->category);
    put(text, ",\"metadata\":{");
    put_metadata(text, alert->metadata);
    put(text, "}}}");
    return !text->short_of_memory;
}
