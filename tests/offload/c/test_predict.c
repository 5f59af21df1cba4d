// SPDX-License-Identifier: GPL-2.0-only
/* Usage: test_predict SEED ROUNDS
 * Header prediction takes a steady flow's next packet. Whatever it takes, follow() would skip with
 * the same effects. Both are compiled for the host here, so that they can start from one state. */
#include "harness.h"

#include <string.h>

#include "bpf/offload/predict.bpf.h"

#define CASES_IN_A_ROUND 200
#define SECOND 1000000000ULL

struct scene {
    struct weir_control control;
    struct weir_flow flow;
    __u64 now;
    __u32 config_id;
    struct weir_work work;
};

/* Neither function looks at the scan or the payload, which are large. */
#define SCENE_SIZE offsetof(struct scene, work.scan)

int weir_decide_outer(struct weir_work *work, const struct weir_control *control, int inner_skips)
{
    CHECK(false, "a tunnelled packet was predicted");
}

static uint32_t random_word(void)
{
    return random_below(1 << 16) << 16 | random_below(1 << 16);
}

static void set_session(struct weir_work *work, struct weir_direction_config *config,
                        struct weir_half *own, struct weir_half *peer)
{
    struct weir_frame *frame = &work->frame;

    frame->seq = own->next_seq = random_word();
    frame->ack = random_word();
    frame->window = random_below(1 << 16);
    own->last_ack = frame->seq - random_below(2) * random_below(10000);
    own->base_seq = own->last_ack - random_below(10000);
    own->most_held = random_below(20000);
    own->window = 1 + random_below(10000);
    own->next_win = frame->seq + frame->payload_len + random_below(3);
    own->ts_bound = random_below(2) * (1 + random_below(1000));
    frame->tsval = own->ts_bound ? own->ts_bound + random_below(3) : 0;
    own->record_end = work->records.from = frame->seq + random_below(2000);
    work->records.at = frame->payload_len + random_below(2000);
    work->records.read = work->records.found = work->records.plain = true;
    peer->last_ack = frame->ack - random_below(3);
    peer->next_seq = frame->ack + random_below(3);
    peer->next_win = frame->ack + random_below(2) * random_below(100000);
    config->isn = frame->seq - random_below(100000);
    config->depth = random_below(2) * (frame->seq + frame->payload_len - config->isn);
    config->peer_wscale = random_below(15);
}

/* An armed flow and its next packet, each figure at or near the bound that it must keep. */
static void set_steady(struct scene *scene)
{
    struct weir_flow *flow = &scene->flow;
    struct weir_frame *frame = &scene->work.frame;
    struct weir_channel *channel = &flow->channels[0];
    uint32_t side = random_below(2);
    struct weir_direction_config *config = &flow->config[side];

    memset(scene, 0, SCENE_SIZE);
    scene->now = 10 * SECOND;
    scene->config_id = flow->config_id = flow->seen_config_id = 1 + random_below(3);
    scene->work.iface = random_below(WEIR_IFACES);
    flow->seen_at = scene->now - SECOND + 1;
    flow->epoch = flow->armed[side] = 1;
    channel->skip_until = scene->now + 1;
    channel->run_bytes = WEIR_HEARTBEAT_BYTES - 1;
    channel->tail = random_word();
    channel->head = channel->tail + random_below(2) * (WEIR_SNAPSHOTS - 1);
    config->flags = random_below(256);
    config->reason = random_below(WEIR_REASON_NO_HIT);
    frame->side = side;
    frame->payload_len = random_below(3) ? random_below(1460) : random_below(3);
    frame->len = frame->payload_len + 66;
    frame->key.proto = config->flags & WEIR_CONFIG_SESSION || random_below(2) ? WEIR_TCP : WEIR_UDP;
    frame->flags = flow->tcp_flags[side] = WEIR_TCP_ACK;
    set_session(&scene->work, config, &flow->state.half[side], &flow->state.half[!side]);
}

/* Any byte may change, so that a field that follow() comes to depend on is covered too. */
static void disturb(struct scene *scene)
{
    struct weir_work *work = &scene->work;
    const struct {
        void *at;
        size_t size;
    } parts[] = {
        {&scene->flow, offsetof(struct weir_flow, snapshots)},
        {&scene->flow, offsetof(struct weir_flow, passes)},
        {&scene->control, offsetof(struct weir_control, decoders)},
        {&scene->now, sizeof(scene->now) + sizeof(scene->config_id)},
        {&work->frame, sizeof(work->frame)},
        {&work->records, sizeof(work->records)},
        {&work->outer.entered, sizeof(work->outer.entered)},
    };
    size_t part = random_below(WEIR_COUNT(parts));

    /* The lowest bit, which keeps each bool valid. */
    ((uint8_t *)parts[part].at)[random_below(parts[part].size)] ^= 1;
    work->frame.quoted = false;
}

int main(int argc, char **argv)
{
    CHECK(argc == 3, "usage: test_predict SEED ROUNDS");

    static struct scene whole, quick;
    uint32_t count = strtoul(argv[2], NULL, 10) * CASES_IN_A_ROUND;

    random_seed(strtoul(argv[1], NULL, 10));
    for (uint32_t number = 0; number < count; number++) {
        uint32_t changes = random_below(4);

        set_steady(&whole);
        for (uint32_t i = 0; i < changes; i++)
            disturb(&whole);
        memcpy(&quick, &whole, SCENE_SIZE);
        if (skip_as_predicted(&quick.work, &quick.flow, &quick.control, quick.config_id, quick.now))
            CHECK(follow(&whole.work, &whole.flow, &whole.control, whole.config_id, PLAIN,
                         whole.now, CAPTURED),
                  "case %u must be passed", number);
        else
            CHECK(changes, "case %u is steady", number);
        CHECK(!memcmp((uint8_t *)&quick, (uint8_t *)&whole, SCENE_SIZE), "case %u", number);
    }
    return 0;
}
