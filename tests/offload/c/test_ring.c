// SPDX-License-Identifier: GPL-2.0-only
/* Usage: test_ring SEED ROUNDS
 * The plugin's count of a flow, behind a ring that lags and drops. */
#include "harness.h"

#include "suricata/offload/index.h"

#define PACKETS 1500
#define HELD 200
#define OUTAGE_START 200
#define OUTAGE_END 800
/* After a drop, the count may be that of so many packets before. */
#define STALEST 10
#define HIT "hit me!"

enum trouble {
    NO_TROUBLE,
    DROPS,  /* the ring drops packets */
    TWINS,  /* all packets of a kind are identical */
    LOCKED, /* the holder of the flow's lock loses its CPU */
    BROKEN, /* Suricata ties some packets to no flow, so the plugin never gets them */
    OUTAGE, /* the ring drops all for a while */
    TROUBLES,
};

struct queued {
    struct weir_frame frame;
    uint32_t skipped_before, ordinal;
    uint64_t time;
};

struct ring {
    struct queued packets[PACKETS];
    size_t read, written;
    uint32_t skipped, taken, locked_for, made;
    enum trouble trouble;
};

static void consume(struct harness *harness, struct ring *ring)
{
    const struct queued *packet = &ring->packets[ring->read++];
    struct weir_sync sync;
    struct weir_skipped skipped;

    weir_slot_sync(&harness->slot, &packet->frame, &sync);
    if (sync.pending) {
        weir_slot_take(&harness->slot, &sync.state, &skipped);
        ring->taken += skipped.packets[0] + skipped.packets[1];
    }
    if (sync.own)
        weir_slot_arm(&harness->slot, packet->frame.side, &sync.snapshot);
    if (sync.wants_time && packet->time) {
        weir_slot_note_time(&harness->slot, 0, packet->time);
        CHECK(ring->trouble == LOCKED || harness->slot.channels[0].ordinal <= packet->ordinal,
              "the count got ahead");
    }
    /* An alert shows the flow's count at its packet. */
    if (sync.own || (ring->trouble != DROPS && ring->trouble != OUTAGE))
        CHECK(ring->taken == packet->skipped_before, "%u taken, %u skipped", ring->taken,
              packet->skipped_before);
    else if (ring->read > STALEST)
        CHECK(ring->taken >= (packet - STALEST)->skipped_before, "the count stays behind");
    CHECK(ring->taken <= packet->skipped_before, "a snapshot was applied early");
}

/* Some have a wrong UDP length, and some are longer than Suricata captures. */
static void produce_broken(struct harness *harness)
{
    uint32_t *max_len = &harness->kernel.control->ifaces[0].max_len, kept = *max_len;

    for (uint32_t left = 1 + random_below(3); left > 0; left--) {
        harness->ip_id++;
        harness_build(harness, (const uint8_t *)"none", 4);
        if (random_below(2))
            harness->bytes[harness->frame.l4 + 5]++;
        else
            *max_len = harness->len - 1;
        CHECK(!harness_run(harness), "a broken packet was skipped");
        *max_len = kept;
    }
}

static bool drops(const struct harness *harness, const struct ring *ring)
{
    if (!harness->slot.channels[0].synced)
        return false;
    if (ring->trouble == OUTAGE)
        return ring->made >= OUTAGE_START && ring->made < OUTAGE_END;
    return ring->trouble == DROPS && !random_below(5);
}

static void produce(struct harness *harness, struct ring *ring, uint32_t hit_rate)
{
    bool hit = !random_below(hit_rate);

    if (ring->trouble == BROKEN && !random_below(300))
        produce_broken(harness);
    if (ring->trouble == LOCKED && harness->slot.channels[0].synced && !random_below(150))
        ring->locked_for = 1 + random_below(8);

    bool locked = ring->locked_for > 0;

    ring->locked_for -= locked;
    harness->ip_id += ring->trouble != TWINS;
    harness->now += random_below(400) ? 1000 : WEIR_HEARTBEAT_NS * random_below(13) / 10;
    harness_build(harness, (const uint8_t *)(hit ? HIT : "none"), hit ? sizeof(HIT) : 4);
    harness->slot.flow->lock += locked;

    bool skipped = harness_run(harness);

    harness->slot.flow->lock += locked;
    if (skipped) {
        CHECK(!hit && !locked, "a packet was skipped that must be passed");
        ring->skipped++;
    } else if (!drops(harness, ring)) {
        /* Now and then a packet is stamped long after it got its place in the ring. */
        uint64_t delay = ring->written % 7 ? 0 : WEIR_HEARTBEAT_NS;

        ring->packets[ring->written++] =
            (struct queued){harness->frame, ring->skipped, harness->slot.flow->channels[0].ordinal,
                            harness->now + delay};
    }
    ring->made++;
}

static uint32_t run_round(struct harness *harness, const struct weir_ruleset *ruleset, int round)
{
    WEIR_FREE struct ring *ring = calloc(1, sizeof(*ring));
    uint32_t lag = 1 + random_below(60), hit_rate = 5 + random_below(100);
    struct weir_skipped skipped;
    struct weir_flow_state state;

    CHECK(ring, "out of memory");
    ring->trouble = round % TROUBLES;
    /* Other flows may have used up the pool. */
    harness->kernel.free_block_count = round / TROUBLES % 2;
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
    weir_slot_close(&harness->slot);
    return ring->skipped;
}

/* A segment waits in the ring while later ones are skipped and the ports are used again. */
static void check_later_session(void)
{
    static struct weir_flow flow = {
        .config = {{.flags = WEIR_CONFIG_SESSION}},
        .channels = {{.head = 2}},
        .snapshots = {
            {.state.half = {{.packets = 2, .next_seq = 9000}}, .id = 1, .ordinal = 5},
            {.state.half = {{.packets = 2, .next_seq = 100}}, .id = 2, .ordinal = 9},
        }};
    struct weir_slot slot = {.flow = &flow, .channels = {{.synced = true}}};
    struct weir_frame frame = {.id = 3, .seq = 5000, .payload_len = 1000};
    struct weir_sync sync;

    weir_slot_sync(&slot, &frame, &sync);
    CHECK(!sync.pending, "a snapshot was applied early");
    frame.seq = 9000;
    weir_slot_sync(&slot, &frame, &sync);
    CHECK(sync.pending && sync.state.half[0].next_seq == 9000, "its snapshot was not applied");
}

static void set_busy(struct harness *harness, size_t first_area, bool busy)
{
    for (size_t area = first_area; area < harness->kernel.work_areas; area++) {
        harness->kernel.work[area].busy = busy;
        CHECK(busy || !harness->kernel.work[area].frame.wire_len, "a busy work area was used");
        harness->kernel.work[area].frame.wire_len = 0;
    }
}

/* Programs that were preempted hold their work areas. */
static void check_busy_work_areas(struct harness *harness, const struct weir_ruleset *ruleset)
{
    const uint8_t *plain = (const uint8_t *)"none";

    harness_hand_over(harness, ruleset);
    set_busy(harness, WEIR_SPARE_AREAS, true);
    CHECK(harness_skips(harness, plain, 4), "no spare was used");
    set_busy(harness, 0, true);
    CHECK(!harness_run(harness), "skipped without a work area");
    set_busy(harness, 0, false);
    CHECK(!harness_run(harness), "the flow was not held after a packet that nobody read");
    CHECK(harness_skips(harness, plain, 4), "skipping did not resume");
    weir_slot_close(&harness->slot);
}

/* A segment and its later copy look alike, and only the copy has a snapshot. */
static void check_copied_segment(void)
{
    static struct weir_flow flow = {.config = {{.flags = WEIR_CONFIG_SESSION}},
                                    .channels = {{.head = 1}}};
    struct weir_slot slot = {.flow = &flow, .channels = {{.synced = true}}};
    struct weir_frame frame = {.id = 8, .seq = 5000, .payload_len = 1000};
    struct weir_sync sync;

    flow.snapshots[0] = (struct weir_snapshot){.state.half = {{.packets = 20, .next_seq = 26000}},
                                               .unnoted = weir_id_bit(frame.id),
                                               .id = frame.id,
                                               .ordinal = 2};
    weir_slot_sync(&slot, &frame, &sync);
    CHECK(!sync.pending, "the segment took its copy's snapshot");
    weir_slot_sync(&slot, &frame, &sync);
    CHECK(sync.pending && sync.own, "the copy did not get it");
}

/* The ring dropped every packet that had a probe, which must not keep their places for ever. */
static void check_lost_probes(void)
{
    static struct weir_flow flow = {.channels = {{.head = WEIR_SNAPSHOTS - 1}}};
    struct weir_slot slot = {.flow = &flow};
    struct weir_frame frame = {.id = 8};
    struct weir_sync sync;

    for (uint32_t at = 0; at < flow.channels[0].head; at++)
        flow.snapshots[at].ordinal = at + 1;
    for (int i = 0; i < PACKETS; i++)
        weir_slot_sync(&slot, &frame, &sync);
    CHECK(flow.channels[0].tail == flow.channels[0].head, "there is no room for another probe");
}

/* The plugin left out packets that came as the slot opened, and many were held after them. */
static void check_count_behind(struct harness *harness, const struct weir_ruleset *ruleset,
                               int behind)
{
    WEIR_FREE struct ring *ring = calloc(1, sizeof(*ring));

    CHECK(ring, "out of memory");
    harness_hand_over(harness, ruleset);
    weir_slot_suspend(&harness->slot);
    for (int i = 0; i < 2 * HELD && !harness->slot.channels[0].synced; i++) {
        if (i == HELD)
            harness_hand_over(harness, ruleset);
        harness->ip_id++;
        harness_build(harness, (const uint8_t *)"none", 4);
        CHECK(!harness_run(harness), "skipped before it was armed");
        ring->packets[ring->written++].frame = harness->frame;
        if (i < behind)
            ring->read++;
        else
            consume(harness, ring);
    }
    CHECK(weir_slot_is_armed(&harness->slot), "not armed when %d behind", behind);
    weir_slot_close(&harness->slot);
}

/* How many hits can follow skipped packets while Suricata reads nothing. It then reads them all. */
static uint32_t count_places(struct harness *harness)
{
    WEIR_FREE struct ring *ring = calloc(1, sizeof(*ring));

    CHECK(ring, "out of memory");
    CHECK(!harness_skips(harness, (const uint8_t *)HIT, sizeof(HIT)), "a hit was skipped");
    for (bool hit = false, full = false; !full; hit = !hit) {
        harness->ip_id++;
        harness_build(harness, (const uint8_t *)(hit ? HIT : "none"), hit ? sizeof(HIT) : 4);
        if (harness_run(harness)) {
            ring->skipped++;
            continue;
        }
        ring->packets[ring->written++] =
            (struct queued){.frame = harness->frame, .skipped_before = ring->skipped};
        full = !hit;
    }
    while (ring->read < ring->written)
        consume(harness, ring);
    return ring->skipped;
}

/* The pool has one block. */
static void check_pool(struct harness *harness, const struct weir_ruleset *ruleset)
{
    harness_hand_over(harness, ruleset);
    CHECK(count_places(harness) == WEIR_SNAPSHOTS, "a new flow has a block");
    CHECK(count_places(harness) == WEIR_POOLED_SNAPSHOTS, "a full flow got no block");

    struct weir_slot first = harness->slot;

    harness->slot = (struct weir_slot){0};
    harness->port++;
    harness_hand_over(harness, ruleset);
    for (int i = 0; i < 2; i++)
        CHECK(count_places(harness) == WEIR_SNAPSHOTS, "two flows have one block");
    weir_slot_close(&first);
    count_places(harness);
    CHECK(count_places(harness) == WEIR_POOLED_SNAPSHOTS, "the block was not given back");
    weir_slot_close(&harness->slot);
}

/* A program that found the slot just before it closed must leave it to its next flow. */
static void check_late_program(struct harness *harness, const struct weir_ruleset *ruleset)
{
    harness_hand_over(harness, ruleset);

    struct weir_flow *flow = harness->slot.flow, closed;

    weir_slot_close(&harness->slot);
    weir_index_add(&harness->kernel, &flow->key, flow - harness->kernel.flows);
    memcpy(&closed, flow, sizeof(closed));
    closed.lock += 2;
    CHECK(!harness_run(harness), "skipped after the slot was closed");
    CHECK(!memcmp((uint8_t *)&closed, (uint8_t *)flow, sizeof(closed)), "it wrote to the slot");
    weir_index_remove(&harness->kernel, &flow->key);
}

int main(int argc, char **argv)
{
    CHECK(argc == 3, "usage: test_ring SEED ROUNDS");

    struct harness *harness = harness_new(2);
    struct weir_ruleset ruleset = {0};
    struct weir_rule rule = {.max_len = WEIR_PAYLOAD_MAX, .check_count = 1};
    int rounds = (int)strtol(argv[2], NULL, 10);
    uint32_t skipped[TROUBLES] = {0};

    rule.checks[0] = harness_content((const uint8_t *)HIT, sizeof(HIT) - 1);
    CHECK(weir_ruleset_add(&ruleset, &rule) == 0, "out of memory");
    check_later_session();
    check_copied_segment();
    check_lost_probes();
    check_busy_work_areas(harness, &ruleset);
    check_pool(harness, &ruleset);
    check_late_program(harness, &ruleset);
    for (int behind = 1; behind <= 16; behind++)
        check_count_behind(harness, &ruleset, behind);
    random_seed(strtoul(argv[1], NULL, 10));
    for (int round = 0; round < rounds; round++)
        skipped[round % TROUBLES] += run_round(harness, &ruleset, round);
    for (int kind = 0; kind < TROUBLES; kind++) {
        printf("%u skipped\n", skipped[kind]);
        CHECK(skipped[kind] > rounds / TROUBLES * PACKETS / 2U, "too little was skipped");
    }
    harness_free(harness);
    weir_ruleset_clear(&ruleset);
    return 0;
}
