// SPDX-License-Identifier: GPL-2.0-only
/* Usage: test_ring SEED ROUNDS
 * The plugin's count of a flow, behind a ring that lags and drops. */
#include "harness.h"

#define PACKETS 1500
#define HIT "hit me!"

struct queued {
    struct weir_frame frame;
    uint32_t skipped_before;
};

struct ring {
    struct queued packets[PACKETS];
    size_t read, written;
    uint32_t skipped, taken;
    bool drops, twins;
};

static void consume(struct harness *harness, struct ring *ring)
{
    const struct queued *packet = &ring->packets[ring->read++];
    struct weir_meeting meeting;
    struct weir_skipped skipped;

    weir_slot_meet(&harness->slot, &packet->frame, &meeting);
    if (meeting.owed) {
        weir_slot_take(&harness->slot, &meeting.state, &skipped);
        ring->taken += skipped.packets[0] + skipped.packets[1];
    }
    if (meeting.own)
        weir_slot_arm(&harness->slot, packet->frame.side, &meeting.snapshot);
    /* An alert shows the flow's count at its packet. */
    if (!ring->drops || meeting.own)
        CHECK(ring->taken == packet->skipped_before, "%u taken, %u skipped", ring->taken,
              packet->skipped_before);
    CHECK(ring->taken <= packet->skipped_before, "a snapshot was applied early");
}

static void produce(struct harness *harness, struct ring *ring, uint32_t hit_rate)
{
    bool hit = !random_below(hit_rate);

    harness->ip_id += !ring->twins;
    harness->now += random_below(400) ? 1000 : WEIR_HEARTBEAT_NS * random_below(13) / 10;
    harness_build(harness, (const uint8_t *)(hit ? HIT : "none"), hit ? sizeof(HIT) : 4);
    if (harness_run(harness)) {
        CHECK(!hit, "a hit was skipped");
        ring->skipped++;
    } else if (!ring->drops || !harness->slot.synced || random_below(5)) {
        ring->packets[ring->written++] = (struct queued){harness->frame, ring->skipped};
    }
}

static uint32_t run_round(struct harness *harness, const struct weir_ruleset *ruleset, int round)
{
    WEIR_FREE struct ring *ring = calloc(1, sizeof(*ring));
    uint32_t lag = 1 + random_below(60), hit_rate = 5 + random_below(100);
    struct weir_skipped skipped;
    struct weir_state state;

    CHECK(ring, "out of memory");
    ring->drops = round % 3 == 1;
    ring->twins = round % 3 == 2;
    harness->port++;
    harness_hand_over(harness, ruleset);
    for (int i = 0; i < PACKETS; i++) {
        produce(harness, ring, hit_rate);
        for (uint32_t burst = random_below(lag) ? 0 : random_below(4 * lag + 1);
             burst > 0 && ring->read < ring->written; burst--)
            consume(harness, ring);
    }
    while (ring->read < ring->written)
        consume(harness, ring);

    weir_slot_suspend(&harness->slot);
    CHECK(!harness_run(harness), "skipped after the flow was taken back");
    weir_slot_present(&harness->slot, &state);
    weir_slot_take(&harness->slot, &state, &skipped);
    CHECK(ring->taken + skipped.packets[0] + skipped.packets[1] == ring->skipped, "wrong total");
    weir_slot_close(&harness->kernel, &harness->slot);
    return ring->skipped;
}

/* A segment waits in the ring while later ones are skipped and the ports are used again. */
static void check_later_session(void)
{
    static struct weir_flow flow = {
        .terms = {{.flags = WEIR_TERMS_SESSION}},
        .head = 2,
        .snapshots = {
            {.state.half = {{.packets = 2, .next_seq = 9000}}, .id = 1, .ordinal = 5},
            {.state.half = {{.packets = 2, .next_seq = 100}}, .id = 2, .ordinal = 9},
        }};
    struct weir_slot slot = {.flow = &flow, .synced = true};
    struct weir_frame frame = {.id = 3, .seq = 5000, .payload_len = 1000};
    struct weir_meeting meeting;

    weir_slot_meet(&slot, &frame, &meeting);
    CHECK(!meeting.owed, "a snapshot was applied early");
    frame.seq = 9000;
    weir_slot_meet(&slot, &frame, &meeting);
    CHECK(meeting.owed && meeting.state.half[0].next_seq == 9000, "its snapshot was not applied");
}

int main(int argc, char **argv)
{
    CHECK(argc == 3, "usage: test_ring SEED ROUNDS");

    struct harness *harness = harness_new(2);
    struct weir_ruleset ruleset = {0};
    struct weir_rule rule = {.max_len = WEIR_PAYLOAD_MAX, .check_count = 1};
    int rounds = (int)strtol(argv[2], NULL, 10);
    uint32_t skipped[3] = {0};

    rule.checks[0] = harness_content((const uint8_t *)HIT, sizeof(HIT) - 1);
    CHECK(weir_ruleset_add(&ruleset, &rule) == 0, "out of memory");
    check_later_session();
    random_seed(strtoul(argv[1], NULL, 10));
    for (int round = 0; round < rounds; round++)
        skipped[round % 3] += run_round(harness, &ruleset, round);
    for (int kind = 0; kind < 3; kind++) {
        printf("%u skipped\n", skipped[kind]);
        CHECK(skipped[kind] > rounds / 3 * PACKETS / 2U, "too little was skipped");
    }
    harness_free(harness);
    weir_ruleset_clear(&ruleset);
    return 0;
}
