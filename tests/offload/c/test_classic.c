// SPDX-License-Identifier: GPL-2.0-only
/* Usage: test_classic SEED ROUNDS
 * The socket program's copy of a bpf-filter against the kernel's own classic BPF, on two packet
 * sockets that get the same frames, in a network namespace of their own. */
#include "harness.h"
#include "suricata/offload/classic.h"

#include <arpa/inet.h>
#include <linux/filter.h>
#include <linux/if_ether.h>
#include <linux/if_packet.h>
#include <net/if.h>
#include <sched.h>
#include <sys/ioctl.h>

#include <pcap/pcap.h>

#define LOOPBACK_INDEX 1
#define IFACE 3
#define PROGRAM_LEN 24
#define PROGRAM_TRIES 400

static const char *const filters[] = {
    "udp port 1 or host 1.2.3.0",
    "not (udp and portrange 2-770) and greater 70",
    "udp[8] + udp[9] * 3 > udp[10] - 1",
    "(udp[8] << udp[9]) ^ (udp[10] >> 1) | 1 == udp[11] & 3",
    "udp[8:4] / udp[12] % 5 >= 2",
    "udp[8:2] % udp[12] != 0",
    "ip[ip[28] * 20] & 2 != 0",
    "-udp[8] == 0 or len - udp[9] < 50",
    "inbound",
    "not outbound",
    "outbound and udp port 2",
    "ifindex 1 and broadcast",
    "multicast",
    "vlan",
    "vlan 2 and udp",
    "udp port 3 or (vlan and udp port 1)",
    "udp[8 + ((udp[9] & 0x3) << 2):2] & 1 == 0",
};

/* What operators often write, and these frames never match. */
static const char *const common_filters[] = {
    "tcp[((tcp[12:1] & 0xf0) >> 2):4] = 0x47455420",
    "tcp port 80 and ip[2:2] - ((ip[0] & 0xf) << 2) - ((tcp[12] & 0xf0) >> 2) != 0",
    "ip6 and not net 2001:db8::/32",
    "geneve and tcp port 80",
    "mpls and tcp",
    "pppoes and icmp",
};

static const char *const refused_filters[] = {
    "ether[0xfffff024:4] == 0",           /* the number of the CPU */
    "ether[0xfff00000 + 23] == 1",        /* from the network header */
    "ether[0xffe00000 + ether[42]] == 0", /* from the link header */
    "ether[ether[42:4]] == 0",            /* any of these, as the packet says */
    "ether[ether[42] - 0x100000] == 0x45",
    "ip protochain 6", /* it jumps back */
};

struct lab {
    struct harness *harness;
    int sender, witness, classic, ours;
    int sent, kept;
};

static int open_socket(uint16_t protocol)
{
    struct sockaddr_ll address = {
        .sll_family = AF_PACKET, .sll_protocol = htons(protocol), .sll_ifindex = LOOPBACK_INDEX};
    int fd = socket(AF_PACKET, SOCK_RAW, 0);

    CHECK(fd >= 0 && bind(fd, (struct sockaddr *)&address, sizeof(address)) == 0, "%s",
          strerror(errno));
    return fd;
}

static void open_lab(struct lab *lab)
{
    struct ifreq up = {.ifr_name = "lo", .ifr_flags = IFF_UP};

    CHECK(unshare(CLONE_NEWNET) == 0, "%s", strerror(errno));

    WEIR_CLOSE int fd = socket(AF_INET, SOCK_DGRAM, 0);

    CHECK(fd >= 0 && ioctl(fd, SIOCSIFFLAGS, &up) == 0, "%s", strerror(errno));
    lab->harness = harness_new(1);
    lab->sender = open_socket(0);
    /* The socket that is bound first gets each frame last. */
    lab->witness = open_socket(ETH_P_ALL);
    lab->classic = open_socket(ETH_P_ALL);
    lab->ours = open_socket(ETH_P_ALL);
    CHECK(weir_kernel_filter_socket(&lab->harness->kernel, lab->ours), "%s", strerror(errno));
}

/* False if the kernel or weir does not take the filter. */
static bool install(struct lab *lab, void *insns, size_t count)
{
    struct sock_fprog program = {.len = count, .filter = insns};
    struct weir_kernel *kernel = &lab->harness->kernel;
    struct weir_error error;

    if (weir_classic_check(insns, count, &error) < 0 ||
        setsockopt(lab->classic, SOL_SOCKET, SO_ATTACH_FILTER, &program, sizeof(program)) < 0)
        return false;
    memcpy(&kernel->classic[IFACE], insns, count * sizeof(*program.filter));
    kernel->control->ifaces[IFACE] =
        (struct weir_iface){.ifindex = LOOPBACK_INDEX, .classic_len = count};
    lab->sent = lab->kept = 0;
    return true;
}

/* Its IP checksum is wrong, so nothing answers. */
static void send_frame(struct lab *lab)
{
    static const uint8_t targets[] = {0, 1, 2, 255}; /* this host, a group, another host, all */
    struct harness *harness = lab->harness;
    uint8_t payload[60], tag[] = {0x81, 0, random_below(2) << 5, random_below(4)};

    for (size_t i = 0; i < sizeof(payload); i++)
        payload[i] = random_below(4);
    harness->port = random_below(4);
    harness_build(harness, payload, random_below(sizeof(payload)));
    memset(harness->bytes, targets[random_below(sizeof(targets))], ETH_ALEN);

    struct iovec parts[] = {{harness->bytes, 12},
                            {tag, random_below(3) ? 0 : sizeof(tag)},
                            {harness->bytes + 12, harness->len - 12}};

    CHECK(sendmsg(lab->sender, &(struct msghdr){.msg_iov = parts, .msg_iovlen = 3}, 0) > 0, "%s",
          strerror(errno));
}

/* The packet's type and the length that was kept of it, or -1. */
static long receive(int fd, int flags)
{
    struct sockaddr_ll from = {0};
    socklen_t size = sizeof(from);
    ssize_t len = recvfrom(fd, NULL, 0, MSG_TRUNC | flags, (struct sockaddr *)&from, &size);

    return len < 0 ? -1 : from.sll_pkttype * 1000L + len;
}

/* On the loopback interface each frame is seen twice: going out, and coming in. */
static void compare(struct lab *lab, const char *name, int rounds)
{
    for (int round = 0; round < rounds; round++) {
        send_frame(lab);
        receive(lab->witness, 0);
        receive(lab->witness, 0);
        for (int copy = 0; copy < 2; copy++) {
            long expected = receive(lab->classic, MSG_DONTWAIT);
            long got = receive(lab->ours, MSG_DONTWAIT);

            CHECK(got == expected, "%s: got %ld, not %ld", name, got, expected);
            lab->sent++;
            lab->kept += got >= 0;
        }
    }
}

static bool install_text(struct lab *lab, pcap_t *compiler, const char *text, bool optimize)
{
    struct bpf_program filter;

    CHECK(pcap_compile(compiler, &filter, text, optimize, 0) == 0, "%s", text);

    bool taken = install(lab, filter.bf_insns, filter.bf_len);

    pcap_freecode(&filter);
    return taken;
}

static void compare_compiled(struct lab *lab, pcap_t *compiler, int rounds)
{
    for (size_t i = 0; i < 2 * WEIR_COUNT(filters); i++) {
        const char *text = filters[i / 2];

        CHECK(install_text(lab, compiler, text, i % 2), "%s is refused", text);
        compare(lab, text, rounds);
        CHECK(lab->kept > 0 && lab->kept < lab->sent, "%s kept %d", text, lab->kept);
    }
    for (size_t i = 0; i < WEIR_COUNT(common_filters); i++) {
        CHECK(install_text(lab, compiler, common_filters[i], true), "%s", common_filters[i]);
        compare(lab, common_filters[i], 10);
    }
    for (size_t i = 0; i < WEIR_COUNT(refused_filters); i++)
        CHECK(!install_text(lab, compiler, refused_filters[i], true), "%s", refused_filters[i]);
    pcap_close(compiler);
}

static uint32_t random_constant(void)
{
    static const int bases[] = {0, 0, 0, 0, SKF_AD_OFF, SKF_NET_OFF, SKF_LL_OFF, INT32_MIN, -64};

    return bases[random_below(WEIR_COUNT(bases))] + (random_below(16) << random_below(3));
}

/* Grows by any instruction that both take. Its end shows A in the length that is kept. */
static void compare_random(struct lab *lab)
{
    static const struct sock_filter end[] = {BPF_STMT(BPF_ALU | BPF_MOD, 41),
                                             BPF_STMT(BPF_ALU | BPF_ADD, 1),
                                             BPF_STMT(BPF_RET | BPF_A, 0)};
    struct sock_filter insns[PROGRAM_LEN + WEIR_COUNT(end)];

    for (size_t count = 0, tries = 0; count < PROGRAM_LEN && tries < PROGRAM_TRIES; tries++) {
        insns[count] = (struct sock_filter){.code = random_below(256),
                                            .jt = random_below(3),
                                            .jf = random_below(3),
                                            .k = random_constant()};
        memcpy(insns + count + 1, end, sizeof(end));
        if (!install(lab, insns, count + 1 + WEIR_COUNT(end)))
            continue;
        compare(lab, "a random program", 4);
        /* An instruction that ends every run would hide all after it. */
        count += lab->kept && BPF_CLASS(insns[count].code) != BPF_RET;
    }
}

static void compare_metadata(struct lab *lab)
{
    int taken = 0;

    for (int field = 0; field < SKF_AD_MAX; field += 4) {
        struct sock_filter insns[] = {BPF_STMT(BPF_LD | BPF_B | BPF_ABS, SKF_AD_OFF + field),
                                      BPF_STMT(BPF_ALU | BPF_MOD, 41),
                                      BPF_STMT(BPF_RET | BPF_A, 0)};

        if (install(lab, insns, WEIR_COUNT(insns))) {
            compare(lab, "a load of metadata", 50);
            taken++;
        }
    }
    CHECK(taken == 5, "%d kinds of metadata are taken", taken);
}

int main(int argc, char **argv)
{
    CHECK(argc == 3, "usage: test_classic SEED ROUNDS");

    int rounds = (int)strtol(argv[2], NULL, 10);
    char error[PCAP_ERRBUF_SIZE];
    struct lab lab;

    random_seed(strtoul(argv[1], NULL, 10));
    open_lab(&lab);

    /* Suricata compiles without a socket. With one, libpcap looks for VLAN tags in the metadata. */
    pcap_t *live = pcap_open_live("lo", 1234, false, 1, error);

    CHECK(live, "%s", error);
    compare_compiled(&lab, live, 100 + rounds);
    compare_compiled(&lab, pcap_open_dead(DLT_EN10MB, 1234), 100 + rounds);
    for (int round = 0; round <= rounds / 4; round++)
        compare_random(&lab);
    /* The filter keeps its effect while preempted programs hold every work area. */
    for (size_t area = 0; area < lab.harness->kernel.work_areas; area++)
        lab.harness->kernel.work[area].busy = true;
    compare_metadata(&lab);
    harness_free(lab.harness);
    return 0;
}
