// SPDX-License-Identifier: GPL-2.0-only
/* Usage: test_checksum SEED ROUNDS
 * A segment of any length is skipped with a right TCP checksum, and passed with a wrong one. */
#include "harness.h"

#define LONGEST 65000
#define LENGTHS_IN_A_ROUND 6

static uint8_t payload[LONGEST];

static void try_length(struct harness *harness, uint32_t len)
{
    /* Bytes of all ones make every addition carry. */
    bool ones = !random_below(3);
    const uint32_t places[] = {0, len - 1, random_below(len)};

    for (uint32_t i = 0; i < len; i++)
        payload[i] = ones ? 0xff : random_below(256);
    harness->damage = 0;
    CHECK(harness_skips(harness, payload, len), "length %u: a sound segment was passed", len);
    for (size_t i = 0; i < WEIR_COUNT(places); i++) {
        harness->damaged_at = places[i];
        harness->damage = 1 << random_below(8);
        CHECK(!harness_skips(harness, payload, len), "length %u: skipped with byte %u wrong", len,
              places[i]);
    }
}

int main(int argc, char **argv)
{
    CHECK(argc == 3, "usage: test_checksum SEED ROUNDS");

    struct harness *harness = harness_new(1);
    struct weir_ruleset no_rules = {0};
    uint32_t rounds = strtoul(argv[2], NULL, 10);

    random_seed(strtoul(argv[1], NULL, 10));
    harness->tcp = true;
    harness_hand_over(harness, &no_rules);
    for (uint32_t len = 1; len <= rounds * LENGTHS_IN_A_ROUND; len++)
        try_length(harness, len);
    for (uint32_t round = 0; round < rounds / 4; round++)
        try_length(harness, round ? 1 + random_below(LONGEST) : LONGEST);
    harness_free(harness);
    return 0;
}
