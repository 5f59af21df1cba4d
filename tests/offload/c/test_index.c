// SPDX-License-Identifier: GPL-2.0-only
/* Usage: test_index SEED ROUNDS
 * The kernel finds exactly the flows that have a slot, also where buckets share a bit. */
#include "harness.h"

#define STEPS_IN_A_ROUND 40
#define FLOWS 64

static struct weir_slot slots[FLOWS];
static uint16_t ports[FLOWS];

static void build(struct harness *harness, uint16_t port)
{
    harness->port = port;
    harness_build(harness, (const uint8_t *)"", 0);
}

/* In groups of four that share a bit, some of them a bucket too. */
static void choose_ports(struct harness *harness)
{
    static uint16_t sharing[WEIR_BUCKET_BITS][4];
    static uint8_t counts[WEIR_BUCKET_BITS];
    uint32_t chosen = 0;

    for (uint32_t port = 1; chosen < FLOWS; port++) {
        CHECK(port <= UINT16_MAX, "only %u ports share bits", chosen);
        build(harness, port);

        uint32_t bit =
            weir_key_hash(&harness->frame.key, harness->kernel.control->seed) % WEIR_BUCKET_BITS;

        if (counts[bit] == 4)
            continue;
        sharing[bit][counts[bit]++] = port;
        for (int i = 0; counts[bit] == 4 && i < 4; i++)
            ports[chosen++] = sharing[bit][i];
    }
}

static bool is_found(struct harness *harness, uint16_t port)
{
    struct weir_counters before, after;

    build(harness, port);
    weir_kernel_count(&harness->kernel, &before);
    harness_run(harness);
    weir_kernel_count(&harness->kernel, &after);
    return after.passed != before.passed;
}

static int open_slot(struct harness *harness, struct weir_slot *slot, uint16_t port)
{
    build(harness, port);
    return weir_slot_open(&harness->kernel, slot, &harness->frame.key, false,
                          &(struct weir_guess){0});
}

int main(int argc, char **argv)
{
    CHECK(argc == 3, "usage: test_index SEED ROUNDS");

    /* The fewest flows that have more buckets than there are bits. */
    struct harness *harness = harness_new(WEIR_BUCKET_BITS * WEIR_BUCKET_SIZE / 4 + 1);
    struct weir_control *control = harness->kernel.control;
    struct weir_slot twin;

    CHECK(control->bucket_mask >= WEIR_BUCKET_BITS, "no bit is shared");
    random_seed(strtoul(argv[1], NULL, 10));
    control->seed = random_below(UINT32_MAX);
    choose_ports(harness);
    for (uint32_t left = strtoul(argv[2], NULL, 10) * STEPS_IN_A_ROUND; left > 0; left--) {
        uint32_t changed = random_below(FLOWS), asked = changed ^ random_below(4);

        if (slots[changed].flow) {
            CHECK(open_slot(harness, &twin, ports[changed]) == -EEXIST, "a key has two slots");
            weir_slot_close(&slots[changed]);
        } else {
            CHECK(open_slot(harness, &slots[changed], ports[changed]) == 0, "full");
        }
        CHECK(is_found(harness, ports[asked]) == !!slots[asked].flow, "port %u", ports[asked]);
    }
    for (int i = 0; i < FLOWS; i++) {
        if (slots[i].flow)
            weir_slot_close(&slots[i]);
    }
    for (size_t i = 0; i < WEIR_COUNT(control->used_buckets); i++)
        CHECK(!control->used_buckets[i], "a bit outlived its flows");
    harness_free(harness);
    return 0;
}
