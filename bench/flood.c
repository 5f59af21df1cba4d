// SPDX-License-Identifier: GPL-2.0-only
/*
 * The two ends of bench/flood.py.
 *
 *   flood serve file|socket|shared PATH   answers valid packets, and logs the sender of any other
 *   flood send SECONDS CLIENTS            floods eth0, half from IPv4 and half from IPv6 clients
 */
#include "libweirlog/weirlog.h"

#include <arpa/inet.h>
#include <err.h>
#include <linux/if_packet.h>
#include <net/ethernet.h>
#include <net/if.h>
#include <netinet/ip.h>
#include <netinet/ip6.h>
#include <netinet/udp.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define PORT 8080
#define BATCH 64
#define VALID_CLIENTS 254
#define VALID_PER_SECOND 10000
#define VALID 'V'
#define INVALID 'B'

static const uint8_t server_mac[ETH_ALEN] = {2, 0, 0, 0, 0, 1};
static volatile sig_atomic_t ending;

struct frame {
    _Alignas(4) uint8_t padding[2], bytes[66];
    uint32_t size;
};

static double seconds(void)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static int listen_on_port(int flags)
{
    const struct sockaddr_in6 any = {.sin6_family = AF_INET6, .sin6_port = htons(PORT)};
    int fd = socket(AF_INET6, SOCK_DGRAM | flags, 0), buffer = 256 << 20;

    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_RCVBUFFORCE, &buffer, sizeof(buffer)) < 0 ||
        bind(fd, (const struct sockaddr *)&any, sizeof(any)) < 0)
        err(1, "port %d", PORT);
    return fd;
}

struct inbox {
    struct mmsghdr messages[BATCH];
    struct sockaddr_in6 senders[BATCH];
    struct iovec parts[BATCH];
    char payloads[BATCH];
};

static int receive(int fd, struct inbox *inbox)
{
    for (int i = 0; i < BATCH; i++) {
        inbox->parts[i] = (struct iovec){&inbox->payloads[i], 1};
        inbox->messages[i].msg_hdr = (struct msghdr){.msg_name = &inbox->senders[i],
                                                     .msg_namelen = sizeof(inbox->senders[i]),
                                                     .msg_iov = &inbox->parts[i],
                                                     .msg_iovlen = 1};
    }

    int count = recvmmsg(fd, inbox->messages, BATCH, MSG_WAITFORONE, NULL);

    return count < 0 ? 0 : count;
}

static size_t describe(char *line, const struct in6_addr *sender)
{
    char *end = stpcpy(line, "invalid request from ");

    if (IN6_IS_ADDR_V4MAPPED(sender))
        inet_ntop(AF_INET, &sender->s6_addr[12], end, INET6_ADDRSTRLEN);
    else
        inet_ntop(AF_INET6, sender, end, INET6_ADDRSTRLEN);
    return strlen(line);
}

static void on_signal(int number)
{
    ending = true;
}

static int serve(const char *way, const char *path)
{
    const struct timeval patience = {.tv_usec = 100000};
    unsigned flags = strcmp(way, "shared") ? 0 : WEIRLOG_SHARED_MEMORY;
    FILE *file = strcmp(way, "file") ? NULL : fopen(path, "ae");
    struct weirlog *log = NULL;
    struct inbox inbox;
    size_t logged = 0;

    if (!file && (weirlog_open(&log, path, flags, 32 << 20) < 0 || weirlog_flush(log, 10000) < 0))
        errx(1, "cannot log to %s", path);

    int fd = listen_on_port(0);

    setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof(patience));
    signal(SIGTERM, on_signal);
    while (!ending) {
        for (int i = 0, count = receive(fd, &inbox); i < count; i++) {
            char line[128];

            if (inbox.payloads[i] == VALID) {
                sendmsg(fd, &inbox.messages[i].msg_hdr, MSG_DONTWAIT);
                continue;
            }

            size_t size = describe(line, &inbox.senders[i].sin6_addr);

            line[size] = '\n';
            (void)(file ? (int)fwrite(line, size + 1, 1, file) : weirlog_write(log, line, size));
            logged++;
        }
        if (file)
            fflush(file);
    }
    if (file)
        fclose(file);
    printf("{\"logged\": %zu}\n", logged);
    return 0;
}

static uint16_t checksum(const void *data, size_t size, uint32_t sum)
{
    const uint8_t *bytes = data;

    for (size_t i = 0; i < size; i++)
        sum += i % 2 ? bytes[i] : bytes[i] << 8;
    while (sum >> 16)
        sum = (sum & 0xffff) + (sum >> 16);
    return htons(sum == 0xffff ? sum : ~sum);
}

static void build(struct frame *frame, bool ipv6, uint32_t client, char payload)
{
    struct ether_header *ethernet = (struct ether_header *)frame->bytes;
    uint8_t *network = (uint8_t *)(ethernet + 1);
    struct udphdr *udp = (void *)(network + (ipv6 ? sizeof(struct ip6_hdr) : sizeof(struct iphdr)));
    const uint16_t length = sizeof(*udp) + 1;

    *ethernet = (struct ether_header){.ether_shost = {2, 0, 0, 0, 0, 2},
                                      .ether_type = htons(ipv6 ? ETHERTYPE_IPV6 : ETHERTYPE_IP)};
    memcpy(ethernet->ether_dhost, server_mac, ETH_ALEN);
    *udp = (struct udphdr){.source = htons(PORT), .dest = htons(PORT), .len = htons(length)};
    *(char *)(udp + 1) = payload;
    frame->size = (uint8_t *)udp + length - frame->bytes;
    if (ipv6) {
        struct ip6_hdr *ip = (struct ip6_hdr *)network;

        ip->ip6_flow = htonl(6 << 28);
        ip->ip6_plen = udp->len;
        ip->ip6_nxt = IPPROTO_UDP;
        ip->ip6_hlim = 64;
        inet_pton(AF_INET6, "2001:db8:4::", &ip->ip6_src);
        inet_pton(AF_INET6, "2001:db8::2", &ip->ip6_dst);
        ip->ip6_src.s6_addr32[3] = htonl(client);
        udp->check = checksum(network + offsetof(struct ip6_hdr, ip6_src),
                              2 * sizeof(struct in6_addr) + length, IPPROTO_UDP + length);
    } else {
        struct iphdr *ip = (struct iphdr *)network;

        *ip = (struct iphdr){.version = 4,
                             .ihl = sizeof(*ip) / 4,
                             .tot_len = htons(sizeof(*ip) + length),
                             .ttl = 64,
                             .protocol = IPPROTO_UDP,
                             .saddr = htonl(client),
                             .daddr = inet_addr("203.0.113.1")};
        ip->check = checksum(ip, sizeof(*ip), 0);
    }
}

/* Frames that are sent in turn. */
struct crowd {
    struct frame *frames;
    size_t count, sent;
};

static struct crowd make_crowd(size_t count, const char *first, char payload)
{
    struct crowd crowd = {count ? calloc(count, sizeof(struct frame)) : NULL, count, 0};
    size_t families = payload == VALID ? 1 : 2;

    if (!crowd.frames)
        errx(1, "no clients");
    for (size_t i = 0; i < count; i++)
        build(&crowd.frames[i], i % families, ntohl(inet_addr(first)) + i / families, payload);
    return crowd;
}

static void send_batch(int wire, struct crowd *crowd)
{
    struct mmsghdr messages[BATCH];
    struct iovec parts[BATCH];

    for (size_t i = 0; i < BATCH; i++) {
        struct frame *frame = &crowd->frames[(crowd->sent + i) % crowd->count];

        parts[i] = (struct iovec){frame->bytes, frame->size};
        messages[i].msg_hdr = (struct msghdr){.msg_iov = &parts[i], .msg_iovlen = 1};
    }

    int sent = sendmmsg(wire, messages, BATCH, 0);

    crowd->sent += sent < 0 ? 0 : sent;
}

static size_t take_answers(int fd)
{
    struct inbox inbox;
    size_t answers = 0;

    for (int count; (count = receive(fd, &inbox));)
        answers += count;
    return answers;
}

static int send_flood(double duration, size_t clients)
{
    const struct sockaddr_ll link = {.sll_family = AF_PACKET,
                                     .sll_ifindex = (int)if_nametoindex("eth0")};
    struct crowd invalid = make_crowd(clients, "10.4.0.1", INVALID);
    struct crowd valid = make_crowd(VALID_CLIENTS, "10.3.0.1", VALID);
    int wire = socket(AF_PACKET, SOCK_RAW, 0), back = listen_on_port(SOCK_NONBLOCK), on = 1;
    size_t answers = 0;

    if (wire < 0 || bind(wire, (const struct sockaddr *)&link, sizeof(link)) < 0 ||
        setsockopt(wire, SOL_PACKET, PACKET_QDISC_BYPASS, &on, sizeof(on)) < 0)
        err(1, "eth0");

    double start = seconds();

    while (seconds() - start < duration) {
        send_batch(wire, &invalid);
        if ((double)valid.sent < (seconds() - start) * VALID_PER_SECOND) {
            send_batch(wire, &valid);
            answers += take_answers(back);
        }
    }
    while (answers < valid.sent && seconds() - start < duration + 0.2)
        answers += take_answers(back);
    printf("{\"invalid\": %zu, \"valid\": %zu, \"answers\": %zu}\n", invalid.sent, valid.sent,
           answers);
    return 0;
}

int main(int argc, char **argv)
{
    if (argc == 4 && !strcmp(argv[1], "serve"))
        return serve(argv[2], argv[3]);
    if (argc == 4 && !strcmp(argv[1], "send"))
        return send_flood(strtod(argv[2], NULL), strtoul(argv[3], NULL, 10));
    errx(2, "usage: flood serve file|socket|shared PATH, or flood send SECONDS CLIENTS");
}
