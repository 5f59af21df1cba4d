// SPDX-License-Identifier: GPL-2.0-only
/* Usage: test_records SEED ROUNDS
 * Where the kernel has lost its place in TLS, it finds the next header behind a few false ones. It
 * gives up in a segment that is full of them, which would cost a step for each. */
#include "harness.h"

#define SIZE 1400
#define RECORD 2000
#define FEW 2
#define MANY 300

/* Starts like a header, but its record would be too long. */
static const uint8_t false_header[] = {WEIR_TLS_APPLICATION, 3, 3, 0xff};
static const uint8_t header[] = {WEIR_TLS_APPLICATION, 3, 3, RECORD >> 8, RECORD & 0xff};

static bool finds_header(struct harness *harness, uint32_t false_headers)
{
    struct weir_half *half = &harness->slot.flow->state.half[harness->frame.side];
    uint32_t at = SIZE - sizeof(header) - random_below(100), apart = at / (false_headers + 1);
    uint8_t payload[SIZE] = {0};

    for (size_t i = 0; i < false_headers; i++)
        memcpy(payload + i * apart, false_header, sizeof(false_header));
    memcpy(payload + at, header, sizeof(header));
    /* The harness's segments all start at 0, so this record has gone by. */
    *half = (struct weir_half){.record_end = -1U};
    harness_build(harness, payload, SIZE);
    CHECK(!harness_run(harness), "a segment was skipped on a guess");
    return half->record_end == at + sizeof(header) + RECORD;
}

int main(int argc, char **argv)
{
    CHECK(argc == 3, "usage: test_records SEED ROUNDS");

    const struct weir_direction_config tls = {.flags = WEIR_CONFIG_DATA | WEIR_CONFIG_SESSION |
                                                       WEIR_CONFIG_RECORDS};
    struct harness *harness = harness_new(1);
    struct weir_ruleset no_rules = {0};

    random_seed(strtoul(argv[1], NULL, 10));
    harness->tcp = true;
    harness_hand_over(harness, &no_rules);
    weir_slot_set_config(&harness->slot, harness->kernel.control->generation,
                         (struct weir_direction_config[]){tls, tls});
    for (uint32_t round = 0; round < strtoul(argv[2], NULL, 10); round++) {
        uint32_t few = random_below(FEW + 1), many = MANY - random_below(MANY / 2);

        CHECK(finds_header(harness, few), "%u false headers hid the true one", few);
        CHECK(!finds_header(harness, many), "the search went past %u false headers", many);
    }
    harness_free(harness);
    return 0;
}
