// SPDX-License-Identifier: GPL-2.0-only
/* Usage: split_driver passive|copy SEED STEPS
 * Stands in for a Suricata with a thread for each direction, either of which may lag or lose
 * packets. Needs two veth pairs: client with lan, and server with wan. */
#include "harness.h"

#include "suricata/offload/attach.h"
#include "suricata/offload/channels.h"

#include <arpa/inet.h>
#include <linux/if_ether.h>
#include <linux/if_packet.h>

#define PORT 1000
#define BACKLOG 256

enum kind {
    PLAIN,
    HIT,
    HOLD
};

static const char words[][8] = {"nothing", "hit me!", "hold on"};

struct sent {
    uint32_t number, skipped_before[2], others_before;
    enum kind kind;
};

/* One direction. */
static struct direction {
    int end, capture; /* sockets: the sender's, and Suricata's on that link */
    struct sent ring[BACKLOG];
    uint32_t passed, read, sent, skipped, taken;
} directions[2];

static struct harness harness;
static struct weir_capture_interfaces interfaces = {
    .items = {{.name = "lan"}, {.name = "wan"}},
    .count = 2,
};
static bool copies, lossy;
static uint32_t holds_waiting;

static int open_socket(const char *name)
{
    struct sockaddr_ll address = {.sll_family = AF_PACKET,
                                  .sll_protocol = htons(ETH_P_ALL),
                                  .sll_ifindex = (int)if_nametoindex(name)};
    int fd = socket(AF_PACKET, SOCK_RAW, 0), room = 1 << 24;

    CHECK(fd >= 0 && address.sll_ifindex &&
              bind(fd, (struct sockaddr *)&address, sizeof(address)) == 0 &&
              setsockopt(fd, SOL_SOCKET, SO_RCVBUFFORCE, &room, sizeof(room)) == 0,
          "%s: %s", name, strerror(errno));
    return fd;
}

static void build(int side, uint32_t number, enum kind kind)
{
    uint8_t payload[sizeof(number) + sizeof(words[0])];
    uint16_t other_port = htons(PORT + !side);

    memcpy(payload, &number, sizeof(number));
    memcpy(payload + sizeof(number), words[kind], sizeof(words[0]));
    memcpy(harness.bytes + HARNESS_HEADERS - 6, &other_port, sizeof(other_port));
    harness.port = PORT + side;
    harness.ip_id = number;
    harness_build(&harness, payload, sizeof(payload));
}

/* The number of the next frame, which must be from that side, or 0 if there is none. */
static uint32_t receive(int fd, int side)
{
    uint8_t bytes[2048];
    uint32_t number;

    while (recv(fd, bytes, sizeof(bytes), MSG_DONTWAIT) > 0) {
        if (weir_be16(bytes + 12) != ETH_P_IP)
            continue;
        CHECK(weir_be16(bytes + HARNESS_HEADERS - 8) == PORT + (uint32_t)side, "it came back");
        memcpy(&number, bytes + HARNESS_HEADERS, sizeof(number));
        return number;
    }
    return 0;
}

/* The kernel may leave a frame to a thread of its own. */
static void expect(int fd, int side, uint32_t number)
{
    double until = weir_monotonic_seconds() + 30;
    uint32_t got;

    while (!(got = receive(fd, side)))
        CHECK(weir_monotonic_seconds() < until, "%u never came", number);
    CHECK(got == number, "%u came in place of %u", got, number);
}

static struct weir_counters counters(void)
{
    struct weir_counters sum;

    weir_kernel_count(&harness.kernel, &sum);
    return sum;
}

/* True if the kernel skipped it. */
static bool send_next(int side, enum kind kind)
{
    struct direction *own = &directions[side];
    struct weir_counters before = counters(), after;

    build(side, ++own->sent, kind);
    CHECK(send(own->end, harness.bytes, harness.len, 0) > 0, "%s", strerror(errno));
    do
        after = counters();
    while (after.passed == before.passed && after.skipped_bytes == before.skipped_bytes);
    if (after.passed == before.passed) {
        own->skipped++;
        return true;
    }
    own->ring[own->passed++ % BACKLOG] = (struct sent){
        own->sent, {directions[0].skipped, directions[1].skipped}, directions[!side].passed, kind};
    holds_waiting += kind == HOLD;
    return false;
}

static void produce(int side, enum kind kind)
{
    const struct direction *own = &directions[side];

    if (!send_next(side, kind))
        return;
    CHECK(kind == PLAIN && !holds_waiting, "a packet was skipped that must be passed");
    if (!copies)
        return;
    CHECK(own->read == own->passed, "%u overtook a packet that Suricata has", own->sent);
    expect(directions[!side].end, side, own->sent);
}

static void check_counts(int side, const struct sent *packet, bool exact)
{
    const struct direction *own = &directions[side], *other = &directions[!side];
    bool in_turn = copies || weir_leq(packet->others_before, other->read);

    CHECK(own->taken <= packet->skipped_before[side], "a snapshot was applied early");
    CHECK(!exact || own->taken == packet->skipped_before[side], "its own side is behind");
    CHECK(!exact || !in_turn || other->taken >= packet->skipped_before[!side],
          "the other side is behind");
    CHECK(other->read == other->passed ||
              other->taken <= other->ring[other->read % BACKLOG].skipped_before[!side],
          "the other side was moved past a packet that is still to come");
}

static void consume(int side)
{
    struct direction *own = &directions[side];
    const struct sent *packet = &own->ring[own->read++ % BACKLOG];
    struct weir_slot *slot = &harness.slot;
    struct weir_flow_state state = {0};
    struct weir_skipped skipped;
    struct weir_sync sync;

    expect(own->capture, side, packet->number);
    holds_waiting -= packet->kind == HOLD;
    if (lossy && !random_below(8))
        return;
    build(side, packet->number, packet->kind);
    weir_slot_sync(slot, &harness.frame, &sync);
    weir_channels_add_due(slot, harness.kernel.control, side, &sync, &state);
    weir_slot_take(slot, &state, &skipped);
    for (int sender = 0; sender < 2; sender++)
        directions[sender].taken += skipped.packets[sender];
    check_counts(side, packet, !lossy && (copies || sync.pending));
    if (sync.own && weir_channels_confirm(slot, side, &sync.snapshot, (bool[]){true, true}))
        weir_slot_arm(slot, side, &sync.snapshot);
    if (!copies)
        return;
    CHECK(send(directions[!side].capture, harness.bytes, harness.len, 0) > 0, "cannot forward");
    expect(directions[!side].end, side, packet->number);
    if (slot->channels[side].synced)
        slot->flow->channels[side].done = slot->channels[side].ordinal;
}

static void consume_some(int side, uint32_t count)
{
    while (count-- && directions[side].read != directions[side].passed)
        consume(side);
}

static void test_any_order_of_work(uint32_t steps)
{
    uint32_t before = directions[0].skipped + directions[1].skipped, lag[2] = {0};

    for (uint32_t step = 0; step < steps; step++) {
        int side = !random_below(3);
        uint32_t rare = random_below(120);

        if (step % 100 == 0)
            lag[random_below(2)] = random_below(2) ? 0 : random_below(20);
        produce(side, rare > 3 ? PLAIN : rare ? HIT : HOLD);
        for (side = 0; side < 2; side++) {
            bool full = directions[side].passed - directions[side].read >= BACKLOG - 1;

            if (full || !random_below(1 + lag[side]))
                consume_some(side, 1 + random_below(3 + 3 * lag[side]));
        }
    }
    consume_some(0, BACKLOG);
    consume_some(1, BACKLOG);

    uint32_t skipped = directions[0].skipped + directions[1].skipped - before;

    printf("%u of %u skipped\n", skipped, steps);
    CHECK(skipped > steps / 4, "too little was skipped");
}

static void hand_over(void)
{
    for (uint32_t before = directions[0].skipped, tries = 0; directions[0].skipped == before;) {
        CHECK(tries++ < 100, "the flow is never skipped");
        for (int side = 0; side < 2; side++) {
            produce(side, PLAIN);
            consume_some(side, BACKLOG);
        }
    }
}

static void set_lease(uint64_t until)
{
    for (int i = 0; i < 2; i++)
        harness.kernel.control->ifaces[i].copy_until = until;
}

static void test_nothing_is_forwarded_without_a_lease(void)
{
    hand_over();
    set_lease(1);
    CHECK(!send_next(0, PLAIN), "it was skipped");
    consume_some(0, BACKLOG);
    set_lease(UINT64_MAX);
}

static void test_the_loss_of_the_tc_program_is_noticed(void)
{
    hand_over();
    weir_tc_hook_detach(&interfaces.items[0].tc);
    for (int i = 0; i < 10; i++) {
        CHECK(!send_next(0, PLAIN) || !i, "a second packet was lost");
        consume_some(0, BACKLOG);
    }
}

/* Without tcx, SIGKILL leaves a filter. Attaching again replaces it, which the caller can check. */
static void test_nothing_is_forwarded_without_the_sockets(void)
{
    int watcher = open_socket("wan");
    struct weir_tc_hook again;

    CHECK(weir_tc_hook_attach(&again, if_nametoindex("wan"), harness.kernel.copy_fd) == 0, "%s",
          strerror(errno));
    close(directions[0].capture);
    close(directions[1].capture);
    for (uint32_t number = 1; number < 10; number++) {
        build(1, number, PLAIN);
        CHECK(send(directions[1].end, harness.bytes, harness.len, 0) > 0, "%s", strerror(errno));
        expect(watcher, 1, number);
    }
    CHECK(!receive(directions[0].end, 1), "a packet was forwarded");
    close(watcher);
}

static void attach(void)
{
    const struct weir_kernel_options options = {.max_flows = 2, .copies = copies};
    struct weir_error error;

    CHECK(weir_kernel_load_with(&harness.kernel, options, &error) == 0, "%s", error.text);
    harness.kernel.control->spanning = harness.kernel.control->split = true;
    for (int side = 0; side < 2; side++) {
        struct weir_iface *iface = &harness.kernel.control->ifaces[side];

        iface->max_len = iface->copy_max_len = ETH_FRAME_LEN;
        directions[side].end = open_socket(side ? "server" : "client");
        directions[side].capture = open_socket(interfaces.items[side].name);
        if (copies)
            memcpy(interfaces.items[side].copy_to, interfaces.items[!side].name, IF_NAMESIZE);
    }

    const struct weir_capture_interface *failed =
        weir_interfaces_attach(&interfaces, &harness.kernel);

    CHECK(!failed, "%s", failed->reason.text);
    CHECK(weir_interfaces_refresh(&interfaces, &harness.kernel), "a socket has no filter");
    set_lease(UINT64_MAX);
}

int main(int argc, char **argv)
{
    struct weir_ruleset ruleset = {0};

    CHECK(argc == 4, "usage: split_driver passive|copy SEED STEPS");
    copies = !strcmp(argv[1], "copy");
    random_seed(strtoul(argv[2], NULL, 10));
    stay_on_one_cpu();
    for (enum kind kind = HIT; kind <= HOLD; kind++) {
        const struct weir_rule rule = {.max_len = WEIR_PAYLOAD_MAX,
                                       .holds = kind == HOLD,
                                       .checks = {harness_content((const uint8_t *)words[kind], 7)},
                                       .check_count = 1};

        CHECK(weir_ruleset_add(&ruleset, &rule) == 0, "out of memory");
    }
    weir_ruleset_finish(&ruleset);
    attach();
    build(0, 0, PLAIN);
    harness_hand_over(&harness, &ruleset);

    /* First as if other flows had used up the pool of snapshots. */
    harness.kernel.free_block_count = 0;
    test_any_order_of_work(strtoul(argv[3], NULL, 10));
    harness.kernel.free_block_count = 1;
    test_any_order_of_work(strtoul(argv[3], NULL, 10));
    /* With a copy-mode, a channel skips only while it is empty. */
    CHECK(copies || harness.slot.flow->channels[1].pooled, "the pool was not used");
    lossy = true;
    test_any_order_of_work(strtoul(argv[3], NULL, 10));
    if (copies) {
        test_nothing_is_forwarded_without_a_lease();
        test_the_loss_of_the_tc_program_is_noticed();
        test_nothing_is_forwarded_without_the_sockets();
    }
    weir_kernel_unload(&harness.kernel);
    weir_ruleset_clear(&ruleset);
    return 0;
}
