// SPDX-License-Identifier: GPL-2.0-only
/* Usage: test_detours SEED ROUNDS
 * A tunnelled flow's packet is a detour if its outer port differs from that of the one before. */
#include "harness.h"

#define VXLAN_PORT 4789
#define VXLAN_HEADER 8
#define INNER_PORT 1000
#define PACKETS 8

static void run_in_vxlan(struct harness *harness, uint16_t outer_port)
{
    uint8_t payload[VXLAN_HEADER + HARNESS_HEADERS] = {0x08};

    harness->port = INNER_PORT;
    harness_build(harness, (const uint8_t *)"", 0);
    memcpy(payload + VXLAN_HEADER, harness->bytes, HARNESS_HEADERS);
    harness->port = outer_port;
    harness_build(harness, payload, sizeof(payload));

    uint8_t *target_port = harness->bytes + harness->frame.l4 + 2;

    put16(target_port, VXLAN_PORT);
    CHECK(!harness_run(harness), "skipped a flow that is not armed");
    put16(target_port, 0);
}

static void run_round(struct harness *harness)
{
    uint16_t outer_port = 1 + random_below(1000);
    uint32_t changes = 0;

    harness->port = INNER_PORT;
    harness_build(harness, (const uint8_t *)"", 0);
    harness->frame.key.depth = 1;
    CHECK(weir_slot_open(&harness->kernel, &harness->slot, &harness->frame.key, false,
                         &(struct weir_guess){0}) == 0,
          "full");
    for (int i = 0; i < PACKETS; i++) {
        changes += i && !random_below(3);
        run_in_vxlan(harness, outer_port + changes);
        CHECK(harness->slot.flow->detours == changes, "packet %d: %u detours for %u changes", i,
              harness->slot.flow->detours, changes);
    }
    weir_slot_close(&harness->slot);
}

int main(int argc, char **argv)
{
    CHECK(argc == 3, "usage: test_detours SEED ROUNDS");

    struct harness *harness = harness_new(1);

    harness->kernel.control->decoders = (struct weir_decoders){.port_bits = 1ULL << VXLAN_PORT % 64,
                                                               .vxlan = {VXLAN_PORT + 1},
                                                               .enabled = true,
                                                               .depth = 1};
    random_seed(strtoul(argv[1], NULL, 10));
    for (uint32_t left = strtoul(argv[2], NULL, 10); left > 0; left--)
        run_round(harness);
    harness_free(harness);
    return 0;
}
