// SPDX-License-Identifier: GPL-2.0-only
/* blast INTERFACE FIRST-SOURCE SOURCES TARGET COUNT: sends TCP SYNs for port 22, and prints the
 * nanoseconds for each. Behind a veth the receiver runs on the same CPU, so it is in that time. */
#include "core/util.h"

#include <arpa/inet.h>
#include <err.h>
#include <linux/if_ether.h>
#include <linux/if_packet.h>
#include <net/if.h>
#include <netinet/ip.h>
#include <netinet/tcp.h>

#define BATCH 64
/* A prime, so that all sources come up, and not in order. */
#define STRIDE 2654435761ULL

struct frame {
    struct ethhdr ethernet;
    struct iphdr ip;
    struct tcphdr tcp;
} __attribute__((packed));

static struct frame make_frame(uint32_t source, uint32_t target)
{
    union {
        struct iphdr ip;
        uint16_t words[10];
    } header = {.ip = {.version = 4,
                       .ihl = 5,
                       .tot_len = htons(40),
                       .ttl = 64,
                       .protocol = IPPROTO_TCP,
                       .saddr = htonl(source),
                       .daddr = target}};
    uint32_t sum = 0;

    for (size_t i = 0; i < WEIR_COUNT(header.words); i++)
        sum += header.words[i];
    header.ip.check = ~(sum % 0xffff);
    return (struct frame){
        .ethernet = {{2, 0, 0, 0, 0, 1}, {2, 0, 0, 0, 0, 2}, htons(ETH_P_IP)},
        .ip = header.ip,
        .tcp = {.source = htons(40000), .dest = htons(22), .doff = 5, .syn = 1},
    };
}

int main(int argc, char **argv)
{
    struct frame frames[BATCH];
    struct iovec parts[BATCH];
    struct mmsghdr messages[BATCH];
    uint32_t first, target;
    int fd = socket(AF_PACKET, SOCK_RAW, 0), yes = 1;

    if (argc != 6 || inet_pton(AF_INET, argv[2], &first) != 1 ||
        inet_pton(AF_INET, argv[4], &target) != 1)
        errx(2, "wrong usage");

    struct sockaddr_ll link = {.sll_family = AF_PACKET,
                               .sll_ifindex = (int)if_nametoindex(argv[1])};
    uint64_t sources = strtoul(argv[3], NULL, 10), count = strtoul(argv[5], NULL, 10);
    double began = weir_monotonic_seconds();

    if (fd < 0 || bind(fd, (struct sockaddr *)&link, sizeof(link)) < 0 ||
        setsockopt(fd, SOL_PACKET, PACKET_QDISC_BYPASS, &yes, sizeof(yes)) < 0)
        err(1, "%s", argv[1]);
    for (uint64_t sent = 0; sent < count;) {
        for (size_t i = 0; i < BATCH; i++) {
            frames[i] = make_frame(ntohl(first) + (sent + i) * STRIDE % sources, target);
            parts[i] = (struct iovec){&frames[i], sizeof(frames[i])};
            messages[i] = (struct mmsghdr){.msg_hdr = {.msg_iov = &parts[i], .msg_iovlen = 1}};
        }

        int done = sendmmsg(fd, messages, WEIR_MIN(BATCH, count - sent), 0);

        if (done < 0 && errno != ENOBUFS)
            err(1, "sending");
        sent += WEIR_MAX(done, 0);
    }
    printf("%.1f\n", (weir_monotonic_seconds() - began) * 1e9 / (double)count);
    return 0;
}
