// SPDX-License-Identifier: GPL-2.0-only
#include "parts/host/pairs.h"

#include "bpf/host/model.h"
#include "parts/host/escape.h"

#include <bpf/bpf.h>
#include <stdio.h>
#include <string.h>

#define PAIRS_MOST 1024 /* for one alert */
#define PAIR_DIGITS 8
#define OTHER WEIR_HOST_CALLS /* for an earlier call that has no id of its own */

/* By their numbers, since a reset or an import gives the calls other ids. */
struct pair {
    uint32_t call, earlier, distances;
};

weir_host_odd_calls weir_host_odd_calls_read(int map_fd)
{
    static uint8_t values[WEIR_HOST_ODD_CALLS];
    weir_host_odd_calls calls = {0};
    uint32_t count = WEIR_HOST_ODD_CALLS, next;

    if (WEIR_RESERVE(calls, count) &&
        (!bpf_map_lookup_batch(map_fd, NULL, &next, calls.items, values, &count, NULL) ||
         errno == ENOENT))
        calls.count = count;
    return calls;
}

static int by_value(const void *left, const void *right)
{
    uint32_t a = *(const uint32_t *)left, b = *(const uint32_t *)right;

    return (a > b) - (a < b);
}

/* By call, then by the id of the earlier one. */
typedef uint8_t distance_table[WEIR_HOST_CALLS][WEIR_HOST_IDS];

/* A call that testing has never seen is anomalous even if it shares its id, and so its pairs. */
static void mark_missing(const struct weir_host_profile *profile,
                         const struct weir_host_odd_call *odd, distance_table missing)
{
    uint32_t call = odd->call % WEIR_HOST_CALLS, cell = profile->call[call], bits = odd->filled;

    if (cell & WEIR_HOST_TESTED)
        bits &= ~(weir_host_look_up(profile, cell, odd->ids) >> 8);
    for (int back = 0; back < WEIR_HOST_WINDOW - 1; back++)
        missing[call][(odd->ids >> 8 * back) % WEIR_HOST_IDS] |= bits & 1U << back;
}

/* In the order of their numbers, so that the same pairs give the same text on each host. */
static json_t *write_table(const struct weir_host_profile *profile, distance_table missing)
{
    char text[PAIRS_MOST * PAIR_DIGITS + 1];
    uint32_t earlier[WEIR_HOST_IDS], known = 0;
    size_t length = 0;

    for (uint32_t call = 0; call < WEIR_HOST_CALLS; call++) {
        uint32_t id = profile->call[call] % WEIR_HOST_IDS;

        if (id && id != WEIR_HOST_SHARED_ID && known < WEIR_HOST_SHARED_ID)
            earlier[known++] = call << 8 | id;
    }
    earlier[known++] = OTHER << 8 | WEIR_HOST_SHARED_ID;
    for (uint32_t call = 0; call < WEIR_HOST_CALLS; call++) {
        for (uint32_t i = 0; profile->call[call] && i < known && length + 1 < sizeof(text); i++) {
            unsigned int distances = missing[call][earlier[i] & 0xff];

            if (distances)
                length += sprintf(text + length, "%03x%03x%02x", call, earlier[i] >> 8, distances);
        }
    }
    return length ? json_stringn(text, length) : NULL;
}

json_t *weir_host_pairs_write(const struct weir_host_profile *profile, uint32_t slot,
                              const weir_host_odd_calls *calls, const weir_host_episodes *episodes)
{
    WEIR_FREE void *missing = calloc(1, sizeof(distance_table));

    if (!missing || !episodes->count)
        return NULL;
    qsort(episodes->items, episodes->count, sizeof(*episodes->items), by_value);
    for (size_t i = 0; i < calls->count; i++) {
        const struct weir_host_odd_call *odd = &calls->items[i];

        if (odd->slot == slot && bsearch(&odd->episode, episodes->items, episodes->count,
                                         sizeof(*episodes->items), by_value))
            mark_missing(profile, odd, missing);
    }
    return write_table(profile, missing);
}

/* False at the end of the text, and at what is no pair. */
static bool next_pair(const char **text, struct pair *pair)
{
    __u64 value;

    if (!weir_host_read_digits(*text, PAIR_DIGITS, &value))
        return false;
    *pair = (struct pair){value >> 20, value >> 8 & 0xfff, value & 0xff};
    if (pair->call >= WEIR_HOST_CALLS || pair->earlier > OTHER)
        return false;
    *text += PAIR_DIGITS;
    return true;
}

bool weir_host_pairs_are_sound(const json_t *pairs)
{
    const char *text = json_string_value(pairs);
    struct pair pair;

    if (!json_string_length(pairs))
        return false;
    while (next_pair(&text, &pair))
        ;
    return text == json_string_value(pairs) + json_string_length(pairs);
}

/* 0 if the profile has not met the call. */
static uint32_t id_of(const struct weir_host_profile *profile, uint32_t call)
{
    return call == OTHER ? WEIR_HOST_SHARED_ID : WEIR_READ(profile->call[call]) % WEIR_HOST_IDS;
}

bool weir_host_pairs_have(const struct weir_host_profile *profile, const json_t *pairs)
{
    struct pair pair;

    for (const char *text = json_string_value(pairs); next_pair(&text, &pair);) {
        uint32_t cell = profile->pair[id_of(profile, pair.call)][id_of(profile, pair.earlier)];

        if (!(profile->call[pair.call] & WEIR_HOST_TESTED) || pair.distances & ~(cell >> 8))
            return false;
    }
    return true;
}

static uint32_t give_id(struct weir_host_profile *profile, uint32_t call)
{
    uint32_t id = id_of(profile, call);

    return id ? id : weir_host_meet(profile, call) % WEIR_HOST_IDS;
}

void weir_host_pairs_add(struct weir_host_profile *profile, const json_t *pairs)
{
    struct pair pair;

    for (const char *text = json_string_value(pairs); next_pair(&text, &pair);) {
        uint32_t row = WEIR_HOST_CALLS + give_id(profile, pair.call) * WEIR_HOST_IDS;

        weir_host_set(profile, row + give_id(profile, pair.earlier), pair.distances << 8);
        weir_host_set(profile, pair.call, WEIR_HOST_TESTED);
    }
    profile->acceptances++;
}
