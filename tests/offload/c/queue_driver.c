// SPDX-License-Identifier: GPL-2.0-only
/* Usage: queue_driver SEED STEPS
 * Reads a real NFQUEUE in Suricata's place, with workers that finish in any order. The firewall
 * must give queue 0 the UDP packets that this sends over lo. */
#include "harness.h"

#include "suricata/offload/parking.h"

#include <arpa/inet.h>
#include <libmnl/libmnl.h>
#include <linux/netfilter.h>
#include <linux/netfilter/nfnetlink_queue.h>
#include <linux/sock_diag.h>
#include <poll.h>

#define FLOWS 4
#define SAME_BITS 0xffff
#define HELD_MAX 65536
#define WAIT_MS 60000
#define STALL_US 100000

struct datagram {
    uint32_t number;
    char text[8];
};

struct flow {
    int sender, receiver;
    struct weir_slot slot;
    uint32_t sent, arrived;
    uint32_t held[HELD_MAX], held_first, held_end; /* ids that were read and have no verdict */
};

static struct weir_kernel kernel;
static struct weir_ruleset ruleset;
static struct weir_parking *parking;
static struct flow flows[FLOWS];
static int queue;
static bool stalls; /* the reader is held up between reading a message and decoding it */

static void tell_queue(uint16_t type, uint16_t attribute, const void *value, size_t size)
{
    uint32_t buffer[32];
    struct nlmsghdr *message = mnl_nlmsg_put_header(buffer);

    message->nlmsg_type = NFNL_SUBSYS_QUEUE << 8 | type;
    message->nlmsg_flags = NLM_F_REQUEST;
    mnl_nlmsg_put_extra_header(message, sizeof(struct nfgenmsg));
    mnl_attr_put(message, attribute, size, value);
    CHECK(send(queue, message, message->nlmsg_len, 0) > 0, "%m");
}

static void set_room(int fd, int bytes)
{
    CHECK(setsockopt(fd, SOL_SOCKET, SO_RCVBUFFORCE, &bytes, sizeof(bytes)) == 0, "%m");
}

static void open_queue(void)
{
    const struct nfqnl_msg_config_cmd command = {.command = NFQNL_CFG_CMD_BIND};
    const struct nfqnl_msg_config_params copy = {htonl(0xffff), NFQNL_COPY_PACKET};
    const struct weir_kernel_options options = {.max_flows = FLOWS, .queues = 1};
    struct weir_error error;

    queue = socket(AF_NETLINK, SOCK_RAW, NETLINK_NETFILTER);
    CHECK(queue >= 0, "%m");
    set_room(queue, 1 << 28);
    CHECK(setsockopt(queue, SOL_NETLINK, NETLINK_NO_ENOBUFS, &(int){1}, sizeof(int)) == 0, "%m");
    tell_queue(NFQNL_MSG_CONFIG, NFQA_CFG_CMD, &command, sizeof(command));
    tell_queue(NFQNL_MSG_CONFIG, NFQA_CFG_PARAMS, &copy, sizeof(copy));
    tell_queue(NFQNL_MSG_CONFIG, NFQA_CFG_QUEUE_MAXLEN, &(uint32_t){htonl(HELD_MAX)}, 4);
    CHECK(weir_kernel_load_with(&kernel, options, &error) == 0, "%s", error.text);
    kernel.control->ifaces[0].max_len = UINT32_MAX;
    parking = weir_parking_new(&kernel, 0, 0, (struct weir_accept){.verdict = NF_ACCEPT}, &error);
    CHECK(parking && weir_parking_start(parking, queue, &error) == 0, "%s", error.text);
}

static uint64_t hash_of(const struct sockaddr_in *from, const struct sockaddr_in *to)
{
    const struct weir_cursor cursor = {.addr = {{from->sin_addr.s_addr}, {to->sin_addr.s_addr}}};
    const uint16_t ports[] = {from->sin_port, to->sin_port};
    struct weir_frame frame = {.key = {.proto = IPPROTO_UDP, .version = 4}};

    weir_order_ends(&cursor, (const uint8_t *)ports, &frame);
    return weir_key_hash(&frame.key, kernel.control->seed);
}

/* Gives every flow the same low bits of its hash, so that all share the bucket of a table. */
static void bind_sender(const struct flow *flow, const struct sockaddr_in *target)
{
    struct sockaddr_in source = *target;

    do
        source.sin_addr.s_addr = htonl(ntohl(source.sin_addr.s_addr) + 1);
    while (hash_of(&source, target) & SAME_BITS);
    CHECK(bind(flow->sender, (const void *)&source, sizeof(source)) == 0, "%m");
}

static void open_flow(struct flow *flow)
{
    const struct sockaddr_in address = {.sin_family = AF_INET,
                                        .sin_port = htons(7000 + (flow - flows)),
                                        .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};

    flow->receiver = socket(AF_INET, SOCK_DGRAM, 0);
    flow->sender = socket(AF_INET, SOCK_DGRAM, 0);
    CHECK(flow->receiver >= 0 && flow->sender >= 0, "%m");
    set_room(flow->receiver, 1 << 28);
    CHECK(setsockopt(flow->sender, SOL_SOCKET, SO_SNDBUFFORCE, &(int){1 << 28}, 4) == 0, "%m");
    CHECK(bind(flow->receiver, (const void *)&address, sizeof(address)) == 0, "%m");
    bind_sender(flow, &address);
    CHECK(connect(flow->sender, (const void *)&address, sizeof(address)) == 0, "%m");
}

static uint32_t lost_messages(void)
{
    uint32_t memory[SK_MEMINFO_VARS];

    CHECK(getsockopt(queue, SOL_SOCKET, SO_MEMINFO, memory, &(socklen_t){sizeof(memory)}) == 0,
          "%m");
    return memory[SK_MEMINFO_DROPS];
}

/* True if the kernel parked it. */
static bool send_next(struct flow *flow, bool hit)
{
    struct datagram datagram = {flow->sent++, "harmless"};
    uint32_t parked = WEIR_READ(kernel.queues->parked), lost = lost_messages();

    if (hit)
        memcpy(datagram.text, "a marker", sizeof(datagram.text));
    CHECK(send(flow->sender, &datagram, sizeof(datagram), 0) > 0, "%m");
    flow->sent -= lost_messages() - lost;
    CHECK(!hit || parked == WEIR_READ(kernel.queues->parked), "a hit was parked");
    return parked != WEIR_READ(kernel.queues->parked);
}

static void hand_over(struct flow *flow, const struct weir_frame *frame)
{
    const struct weir_direction direction = {.traits = WEIR_IS_UDP | WEIR_IS_IPV4};
    struct weir_choice choice = {0};
    struct weir_skipped skipped;
    struct weir_sync sync;

    if (flow->slot.flow) {
        weir_slot_sync(&flow->slot, frame, &sync);
        if (sync.pending)
            weir_slot_take(&flow->slot, &sync.state, &skipped);
        if (sync.own)
            weir_slot_arm(&flow->slot, frame->side, &sync.snapshot);
        return;
    }
    CHECK(weir_slot_open(&kernel, &flow->slot, &frame->key, false, &(struct weir_guess){0}) == 0,
          "full");
    CHECK(weir_groups_choose(&kernel.groups, &ruleset, &direction, &choice) == 0, "no plan");

    const struct weir_direction_config config = {.plan = choice.plan, .flags = WEIR_CONFIG_DATA};

    weir_slot_set_config(&flow->slot, choice.generation,
                         (struct weir_direction_config[]){config, config});
}

/* False if no message waits. */
static bool read_next(void)
{
    uint32_t buffer[256], id = 0;
    const struct nlmsghdr *message = (const void *)buffer;
    const struct nlattr *attribute;
    struct weir_frame frame = {.raw_ip = true};
    uint8_t head[WEIR_HEAD_ROOM] = {0};

    if (recv(queue, buffer, sizeof(buffer), MSG_DONTWAIT) < 0)
        return false;
    CHECK(message->nlmsg_type != NLMSG_ERROR, "a verdict was for no packet, or came twice");
    mnl_attr_for_each (attribute, message, sizeof(struct nfgenmsg)) {
        if (mnl_attr_get_type(attribute) == NFQA_PACKET_HDR)
            id = ntohl(mnl_attr_get_u32(attribute));
        if (mnl_attr_get_type(attribute) == NFQA_PAYLOAD) {
            frame.wire_len = mnl_attr_get_payload_len(attribute);
            memcpy(head, mnl_attr_get_payload(attribute), frame.wire_len);
        }
    }
    CHECK(weir_frame_parse(head, &frame), "packet %u", id);

    struct flow *flow = &flows[weir_be16(head + 22) - 7000];

    CHECK(!(weir_key_hash(&frame.key, kernel.control->seed) & SAME_BITS), "packet %u", id);
    if (stalls)
        usleep(STALL_US);
    weir_parking_received(parking, id, false);
    hand_over(flow, &frame);
    flow->held[flow->held_end++ % HELD_MAX] = id;
    return true;
}

static void finish_next(struct flow *flow, uint32_t verdict)
{
    if (flow->held_first == flow->held_end)
        return;

    uint32_t id = flow->held[flow->held_first++ % HELD_MAX];
    const struct nfqnl_msg_verdict_hdr header = {htonl(verdict), htonl(id)};

    if (verdict == NF_DROP)
        weir_parking_recall(parking, id);
    tell_queue(NFQNL_MSG_VERDICT, NFQA_VERDICT_HDR, &header, sizeof(header));
    weir_parking_finished(parking, id);
}

static void finish_all(struct flow *flow)
{
    while (read_next())
        continue;
    while (flow->held_first != flow->held_end)
        finish_next(flow, NF_ACCEPT);
}

static void expect_all(struct flow *flow)
{
    struct pollfd ready = {.fd = flow->receiver, .events = POLLIN};
    struct datagram datagram;

    for (; flow->arrived != flow->sent; flow->arrived++) {
        CHECK(poll(&ready, 1, WAIT_MS) == 1, "datagram %u is stranded", flow->arrived);
        CHECK(recv(flow->receiver, &datagram, sizeof(datagram), 0) > 0, "%m");
        CHECK(datagram.number == flow->arrived, "%u came for %u", datagram.number, flow->arrived);
    }
}

/* Leaves the flow with a hit that is not read yet, and a packet parked behind it. */
static void park_behind_hit(struct flow *flow)
{
    for (int tries = 0;; tries++) {
        CHECK(tries < 100, "nothing is parked");
        finish_all(flow);
        expect_all(flow);
        send_next(flow, true);
        if (send_next(flow, false))
            return;
    }
}

static void test_any_order_of_work_keeps_each_flow_in_order(uint32_t steps)
{
    for (uint32_t step = 0; step < steps; step++) {
        struct flow *flow = &flows[random_below(FLOWS)];
        uint32_t choice = random_below(8);

        if (choice < 4)
            send_next(flow, random_below(8) == 0);
        else if (choice < 6)
            read_next();
        else
            finish_next(flow, NF_ACCEPT);
    }
    for (int i = 0; i < FLOWS; i++)
        finish_all(&flows[i]);
    for (int i = 0; i < FLOWS; i++)
        expect_all(&flows[i]);
    CHECK(kernel.queues->parked > steps / 20, "only %u were parked", kernel.queues->parked);
}

static void test_a_recalled_packet_is_read_after_all(struct flow *flow)
{
    park_behind_hit(flow);
    read_next();
    kernel.control->paused = true;
    finish_next(flow, NF_DROP);
    kernel.control->paused = false;
    flow->arrived++;
    CHECK(read_next(), "the parked packet did not come back");
    finish_all(flow);
    expect_all(flow);
}

static void test_a_lost_message_strands_nothing(struct flow *flow, struct flow *other)
{
    set_room(queue, 1);
    do {
        park_behind_hit(flow);
        for (uint32_t lost = lost_messages(); lost == lost_messages();)
            send_next(other, true);
    } while (!send_next(flow, false));
    stalls = true;
    finish_all(flow);
    stalls = false;
    finish_all(other);
    expect_all(flow);
    expect_all(other);
    set_room(queue, 1 << 28);
}

static void test_a_slow_reader_has_lost_nothing(struct flow *flow)
{
    park_behind_hit(flow);
    stalls = true;
    finish_all(flow);
    stalls = false;
    expect_all(flow);
}

static void test_a_full_ring_strands_nothing(struct flow *slow, struct flow *busy)
{
    park_behind_hit(slow);
    for (int i = 0; i < WEIR_QUEUE_RING + 100; i++) {
        send_next(busy, false);
        finish_all(busy);
    }
    CHECK(kernel.control->unparsed >= 100, "the ring was never full");
    expect_all(busy);
    send_next(slow, false);
    park_behind_hit(slow);
    finish_all(slow);
    expect_all(slow);
}

int main(int argc, char **argv)
{
    const struct weir_rule rule = {.max_len = WEIR_PAYLOAD_MAX,
                                   .checks = {harness_content((const uint8_t *)"marker", 6)},
                                   .check_count = 1};

    CHECK(argc == 3, "usage: queue_driver SEED STEPS");

    uint32_t steps = strtoul(argv[2], NULL, 10);

    random_seed(strtoul(argv[1], NULL, 10));
    open_queue();
    CHECK(weir_ruleset_add(&ruleset, &rule) == 0, "out of memory");
    weir_ruleset_finish(&ruleset);
    weir_groups_use(&kernel.groups, &ruleset);
    for (int i = 0; i < FLOWS; i++)
        open_flow(&flows[i]);

    test_any_order_of_work_keeps_each_flow_in_order(steps);
    test_a_recalled_packet_is_read_after_all(&flows[0]);
    test_a_lost_message_strands_nothing(&flows[0], &flows[1]);
    test_a_slow_reader_has_lost_nothing(&flows[0]);
    if (steps > WEIR_QUEUE_RING)
        test_a_full_ring_strands_nothing(&flows[0], &flows[1]);
    weir_parking_free(parking);
    weir_kernel_unload(&kernel);
    weir_ruleset_clear(&ruleset);
    return 0;
}
