// SPDX-License-Identifier: GPL-2.0-only
#include "parts/host/record.h"

#include "parts/host/escape.h"
#include "parts/host/facts.h"
#include "parts/host/store.h"

#include <stdio.h>
#include <string.h>
#include <sys/utsname.h>

#define FORMAT "weir-host-profile"
#define CELL_DIGITS 8
#define FORMAT_1_NUMBERS 8 /* the first ones */

static const struct {
    const char *name;
    size_t offset;
    bool hexadecimal; /* it needs all 64 bits, which JSON's readers do not keep */
} numbers[] = {
    {"calls", offsetof(struct weir_host_profile, calls), false},
    {"train_count", offsetof(struct weir_host_profile, train_count), false},
    {"modified_at", offsetof(struct weir_host_profile, modified_at), false},
    {"starts", offsetof(struct weir_host_profile, starts), false},
    {"anomalies", offsetof(struct weir_host_profile, anomalies), false},
    {"frozen_at", offsetof(struct weir_host_profile, frozen_at), true},
    {"file_version", offsetof(struct weir_host_profile, version), true},
    {"script_version", offsetof(struct weir_host_profile, script_version), true},
    {"gone_ms", offsetof(struct weir_host_profile, gone_ms), false},
    {"fact_quiet_ms", offsetof(struct weir_host_profile, facts.stages[0].quiet_ms), false},
    {"read_quiet_ms", offsetof(struct weir_host_profile, facts.stages[1].quiet_ms), false},
    {"fact_overflows", offsetof(struct weir_host_profile, facts.overflows), false},
    {"accept_until", offsetof(struct weir_host_profile, facts.accept_until), true},
};

static const char *const stage_fields[] = {"fact_state", "read_state"};

static json_t *write_hex(__u64 value)
{
    return json_sprintf("%016llx", value);
}

static bool read_hex(const json_t *text, __u64 *value)
{
    return json_string_length(text) == 16 &&
           weir_host_read_digits(json_string_value(text), 16, value);
}

json_t *weir_host_record_write_key(const struct weir_host_key *key)
{
    return json_pack("{so so so}", "executable", weir_host_write_path(key->path), "interpreter",
                     weir_host_write_path(key->interpreter), "image", write_hex(key->image));
}

bool weir_host_record_key(struct weir_host_key *key, const json_t *object)
{
    memset(key, 0, sizeof(*key));
    return weir_host_read_path(json_object_get(object, "executable"), key->path,
                               sizeof(key->path)) &&
           weir_host_read_path(json_object_get(object, "interpreter"), key->interpreter,
                               sizeof(key->interpreter)) &&
           read_hex(json_object_get(object, "image"), &key->image);
}

static __u32 cell_at(const struct weir_host_profile *profile, __u32 index)
{
    return WEIR_READ(profile->halves[index / 2]) >> index % 2 * 16 & 0xffff;
}

static json_t *write_cells(const struct weir_host_profile *profile)
{
    WEIR_FREE char *text = malloc(WEIR_HOST_CELLS * CELL_DIGITS + 1);
    size_t length = 0;

    for (__u32 index = 0; text && index < WEIR_HOST_CELLS; index++) {
        __u32 cell = cell_at(profile, index);

        if (cell)
            length += sprintf(text + length, "%04x%04x", index, cell);
    }
    return text ? json_stringn(text, length) : NULL;
}

static bool read_cells(struct weir_host_profile *profile, const json_t *string)
{
    const char *text = json_string_value(string);
    __u64 entry;

    for (; text && *text; text += CELL_DIGITS) {
        __u32 index, id;

        if (!weir_host_read_digits(text, CELL_DIGITS, &entry) || entry >> 16 >= WEIR_HOST_CELLS)
            return false;
        index = entry >> 16;
        id = index < WEIR_HOST_CALLS ? entry % WEIR_HOST_IDS : 0;
        profile->halves[index / 2] |= (entry & 0xffff) << index % 2 * 16;
        profile->learned |= index >= WEIR_HOST_CALLS && entry & 0xff;
        if (id != WEIR_HOST_SHARED_ID)
            profile->ids = WEIR_MAX(profile->ids, id);
    }
    return text;
}

static json_t *write_started(const struct weir_host_profiles *profiles,
                             const struct weir_host_profile *profile)
{
    json_t *started = json_array();

    for (uint32_t slot = 0; slot < profiles->count; slot++) {
        if (weir_host_has_started(profile, slot) && profiles->items[slot].used)
            json_array_append_new(started, weir_host_record_write_key(&profiles->items[slot].key));
    }
    return started;
}

static int write_facts(json_t *record, const struct weir_host_facts *facts)
{
    json_t *list = json_array();
    struct weir_host_fact fact;
    int failed = 0;

    for (size_t i = 0; i < WEIR_COUNT(stage_fields); i++)
        failed |=
            json_object_set_new(record, stage_fields[i],
                                json_string(weir_host_fact_state_name(facts->stages[i].state)));
    for (uint32_t at = 0; weir_host_facts_next(facts, &at, &fact);)
        failed |= json_array_append_new(list, weir_host_fact_write(&fact));
    return failed | json_object_set_new(record, "facts", list);
}

json_t *weir_host_record_write(const struct weir_host_profiles *profiles,
                               const struct weir_host_profile *profile)
{
    struct utsname system;
    json_t *record;
    int failed;

    uname(&system);
    record = json_pack("{ss si ss}", "format", FORMAT, "version", WEIR_HOST_RECORD_VERSION,
                       "machine", system.machine);
    failed = json_object_update_new(record, weir_host_record_write_key(&profile->key));
    for (size_t i = 0; i < WEIR_COUNT(numbers); i++) {
        __u64 value = *(const __u64 *)((const char *)profile + numbers[i].offset);

        failed |= json_object_set_new(record, numbers[i].name,
                                      numbers[i].hexadecimal ? write_hex(value)
                                                             : json_integer((json_int_t)value));
    }
    failed |= json_object_update_new(
        record, json_pack("{ss si si sb so}", "state", weir_host_state_name(profile->state),
                          "window", __builtin_popcount(profile->span) + 1, "strays",
                          profile->strays, "started_unknown", profile->started_unknown, "started",
                          write_started(profiles, profile)));
    failed |= json_object_set_new(record, "dropped", json_boolean(profile->dropped));
    failed |= write_facts(record, &profile->facts);
    failed |= json_object_set_new(record, "cells", write_cells(profile));
    if (failed)
        json_decref(record);
    return failed ? NULL : record;
}

static bool read_count(const json_t *number, __u64 least, __u64 most, __u64 *value)
{
    *value = json_integer_value(number);
    return json_is_integer(number) && *value >= least && *value <= most;
}

static bool has_text(const json_t *record, const char *name, const char *expected)
{
    const char *text = json_string_value(json_object_get(record, name));

    return text && !strcmp(text, expected);
}

/* CPUs that learn at the same moment can take a profile a little past WEIR_HOST_FACTS. */
static const char *read_facts(struct weir_host_facts *facts, const json_t *record)
{
    const json_t *list = json_object_get(record, "facts");
    struct weir_host_fact fact;

    for (size_t i = 0; i < WEIR_COUNT(stage_fields); i++) {
        while (
            !has_text(record, stage_fields[i], weir_host_fact_state_name(facts->stages[i].state))) {
            if (++facts->stages[i].state > WEIR_HOST_FACTS_NORMAL)
                return stage_fields[i];
        }
    }
    if (!json_is_array(list) || json_array_size(list) > WEIR_HOST_FACT_KEYS)
        return "facts";
    for (size_t i = 0; i < json_array_size(list); i++) {
        if (!weir_host_fact_read(&fact, json_array_get(list, i)))
            return "facts";
        if (!weir_host_facts_add(facts, &fact) && facts->overflows < INT64_MAX)
            facts->overflows++;
    }
    return NULL;
}

/* Returns the name of the first field that is wrong. Format 1 has no facts, so they are unseen. */
static const char *read_fields(struct weir_host_profile *profile, const json_t *record,
                               bool has_facts)
{
    __u64 window, strays;

    for (size_t i = 0; i < (has_facts ? WEIR_COUNT(numbers) : FORMAT_1_NUMBERS); i++) {
        const json_t *field = json_object_get(record, numbers[i].name);
        __u64 *value = (__u64 *)((char *)profile + numbers[i].offset);

        if (numbers[i].hexadecimal ? !read_hex(field, value)
                                   : !read_count(field, 0, INT64_MAX, value))
            return numbers[i].name;
    }
    while (!has_text(record, "state", weir_host_state_name(profile->state))) {
        if (++profile->state > WEIR_HOST_NORMAL)
            return "state";
    }
    if (!read_count(json_object_get(record, "window"), 1, WEIR_HOST_WINDOW, &window))
        return "window";
    if (!read_count(json_object_get(record, "strays"), 0, INT32_MAX, &strays))
        return "strays";
    if (!json_is_array(json_object_get(record, "started")))
        return "started";
    profile->span = (1U << (window - 1)) - 1;
    profile->strays = strays;
    profile->started_unknown = json_is_true(json_object_get(record, "started_unknown"));
    if (!weir_host_record_key(&profile->key, record))
        return "executable";
    if (!read_cells(profile, json_object_get(record, "cells")))
        return "cells";
    profile->dropped = json_is_true(json_object_get(record, "dropped"));
    return has_facts ? read_facts(&profile->facts, record) : NULL;
}

int weir_host_record_read(struct weir_host_profile *profile, const json_t *record,
                          struct weir_error *error)
{
    json_int_t version = json_integer_value(json_object_get(record, "version"));
    struct utsname system;
    const char *wrong;

    uname(&system);
    memset(profile, 0, sizeof(*profile));
    if (!has_text(record, "format", FORMAT))
        return weir_fail(error, EINVAL, "not a profile from weir host export");
    if (version < 1 || version > WEIR_HOST_RECORD_VERSION)
        return weir_fail(error, EINVAL,
                         "the profile has format version %lld; this weir reads 1 to %d", version,
                         WEIR_HOST_RECORD_VERSION);
    if (!has_text(record, "machine", system.machine))
        return weir_fail(error, EINVAL, "the profile is not for %s, whose calls have other numbers",
                         system.machine);
    wrong = read_fields(profile, record, version > 1);
    return wrong ? weir_fail(error, EINVAL, "the profile's \"%s\" is missing or damaged", wrong)
                 : 0;
}

/* Tasks may be running: the profile is in training, and makes no pairs, until it is whole. */
struct weir_host_profile *weir_host_record_install(struct weir_host_profiles *profiles,
                                                   const struct weir_host_profile *parsed)
{
    struct weir_host_profile *profile = weir_host_profiles_add(profiles, &parsed->key);

    if (!profile)
        return NULL;
    weir_host_profile_reset(profile, 1);
    profile->ids = parsed->ids;
    memcpy(profile->words, parsed->words, sizeof(profile->words));
    for (size_t i = 0; i < WEIR_COUNT(numbers); i++)
        memcpy((char *)profile + numbers[i].offset, (const char *)parsed + numbers[i].offset,
               sizeof(__u64));
    profile->strays = parsed->strays;
    profile->learned = parsed->learned;
    profile->started_unknown = parsed->started_unknown;
    profile->dropped = parsed->dropped;
    weir_host_facts_copy(&profile->facts, &parsed->facts);
    __sync_fetch_and_add(&profile->epoch, 1);
    WEIR_WRITE(profile->span, parsed->span);
    WEIR_WRITE(profile->state, parsed->state);
    return profile;
}

void weir_host_record_link(const struct weir_host_profiles *profiles,
                           struct weir_host_profile *profile, const json_t *started)
{
    for (size_t i = 0; i < json_array_size(started); i++) {
        const struct weir_host_profile *child = NULL;
        struct weir_host_key key;
        uint32_t slot;

        if (weir_host_record_key(&key, json_array_get(started, i)))
            child = weir_host_profiles_find(profiles, &key);
        if (!child) {
            profile->started_unknown = 1;
            continue;
        }
        slot = weir_host_slot(profiles, child);
        __sync_fetch_and_or(&profile->started[slot / 64], 1ULL << slot % 64);
    }
}
