// SPDX-License-Identifier: GPL-2.0-only
/* Usage: test_budget SEED ROUNDS
 * A costly packet without a match is skipped only while cheap ones pay for it. */
#include "harness.h"

#define SIZE 1400
#define WORD "abcdefgh"
/* More than it takes to save up the most. */
#define MANY 300

static uint8_t payload[SIZE];

/* After each word, the kernel searches the rest of the packet for the rule's other content. */
static int count_skipped(struct harness *harness, int packets, uint32_t words)
{
    int skipped = 0;

    for (int i = 0; i < packets; i++) {
        memset(payload, '.', SIZE);
        for (uint32_t word = 0; word < words; word++)
            memcpy(payload + 24L * word + random_below(16), WORD, sizeof(WORD) - 1);
        skipped += harness_skips(harness, payload, SIZE);
    }
    return skipped;
}

static void run_round(struct harness *harness)
{
    uint32_t words = 20 + random_below(20);

    CHECK(count_skipped(harness, MANY, 1) == MANY, "a cheap packet was passed");
    CHECK(count_skipped(harness, 3, words) == 3, "the savings did not pay for %u words", words);
    CHECK(count_skipped(harness, MANY, words) < MANY / 4, "the savings had no limit");
    CHECK(count_skipped(harness, MANY, words) == 0, "%u words were scanned without savings", words);
    CHECK(count_skipped(harness, MANY, 2) == MANY, "a packet that pays for itself was passed");
}

int main(int argc, char **argv)
{
    CHECK(argc == 3, "usage: test_budget SEED ROUNDS");

    struct harness *harness = harness_new(1);
    struct weir_ruleset ruleset = {0};
    const struct weir_rule rule = {.max_len = WEIR_PAYLOAD_MAX,
                                   .checks = {harness_content((const uint8_t *)WORD, 8),
                                              harness_content((const uint8_t *)"e e", 3)},
                                   .check_count = 2};

    random_seed(strtoul(argv[1], NULL, 10));
    CHECK(weir_ruleset_add(&ruleset, &rule) == 0, "out of memory");
    weir_ruleset_finish(&ruleset);
    harness_hand_over(harness, &ruleset);
    CHECK(count_skipped(harness, 1, 40) == 0, "a new flow had savings");
    for (uint32_t round = 0; round <= strtoul(argv[2], NULL, 10) / 50; round++)
        run_round(harness);
    harness_free(harness);
    weir_ruleset_clear(&ruleset);
    return 0;
}
