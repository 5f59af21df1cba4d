// SPDX-License-Identifier: GPL-2.0-only
/* Usage: test_budget SEED ROUNDS
 * A costly packet without a match is skipped only while cheap ones pay for it. */
#include "harness.h"

#define SIZE 1400
#define WORD "abcdefgh"
/* More than it takes to save up the most. */
#define MANY 300
/* Cost more than their packet's worth, and less than the first credit. */
#define FIRST_WORDS 10

static uint8_t payload[SIZE];

static bool skips(struct harness *harness)
{
    if (!harness->kernel.control->packet_mode)
        return harness_skips(harness, payload, SIZE);
    harness_build(harness, payload, SIZE);
    return harness_run(harness);
}

/* After each word, the kernel searches the rest of the packet for the rule's other content. */
static int count_skipped(struct harness *harness, int packets, uint32_t words)
{
    int skipped = 0;

    for (int i = 0; i < packets; i++) {
        memset(payload, '.', SIZE);
        for (uint32_t word = 0; word < words; word++)
            memcpy(payload + 24L * word + random_below(16), WORD, sizeof(WORD) - 1);
        skipped += skips(harness);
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

static void run_rounds(struct harness *harness, uint32_t rounds)
{
    CHECK(count_skipped(harness, 1, FIRST_WORDS) == 1, "there was no credit to start with");
    CHECK(count_skipped(harness, 1, 40) == 0, "there were savings to start with");
    for (uint32_t round = 0; round < rounds; round++)
        run_round(harness);
}

/* Packet mode has a credit for each CPU. */
static void start_packet_mode(struct harness *harness)
{
    stay_on_one_cpu();
    CHECK(weir_groups_compile_ports(&harness->kernel.groups) == 0, "cannot compile");
    harness->kernel.control->packet_mode = true;
}

int main(int argc, char **argv)
{
    CHECK(argc == 3, "usage: test_budget SEED ROUNDS");

    struct harness *harness = harness_new(1);
    struct weir_ruleset ruleset = {0};
    uint32_t rounds = strtoul(argv[2], NULL, 10) / 50 + 1;
    const struct weir_rule rule = {.max_len = WEIR_PAYLOAD_MAX,
                                   .checks = {harness_content((const uint8_t *)WORD, 8),
                                              harness_content((const uint8_t *)"e e", 3)},
                                   .check_count = 2};

    random_seed(strtoul(argv[1], NULL, 10));
    CHECK(weir_ruleset_add(&ruleset, &rule) == 0, "out of memory");
    weir_ruleset_finish(&ruleset);
    harness_hand_over(harness, &ruleset);
    run_rounds(harness, rounds);
    start_packet_mode(harness);
    run_rounds(harness, rounds);
    harness_free(harness);
    weir_ruleset_clear(&ruleset);
    return 0;
}
