// SPDX-License-Identifier: GPL-2.0-only
/* Usage: play CAPTURE recorded|Nmbps|Npps INTERFACE...
 * Sends each packet to each interface, and prints the packets and the nanoseconds spent in sending.
 * Behind a veth the receiver runs on the same CPU, so it is in that time. */
#include "core/util.h"

#include <err.h>
#include <fcntl.h>
#include <linux/if_packet.h>
#include <net/if.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#define FILE_HEADER 24
#define LINKS_MAX 8
/* A sleep can end this much too late. */
#define SPIN_SECONDS 1e-3

struct record {
    uint32_t seconds, micros, len, wire_len;
};

static int open_link(const char *name)
{
    struct sockaddr_ll link = {.sll_family = AF_PACKET, .sll_ifindex = (int)if_nametoindex(name)};
    int fd = socket(AF_PACKET, SOCK_RAW, 0);

    if (fd < 0 || !link.sll_ifindex || bind(fd, (struct sockaddr *)&link, sizeof(link)) < 0)
        err(1, "%s", name);
    return fd;
}

/* Returns the time. */
static double wait_until(double due)
{
    for (;;) {
        double now = weir_monotonic_seconds();

        if (now >= due)
            return now;
        if (due - now > 2 * SPIN_SECONDS)
            usleep((useconds_t)(SPIN_SECONDS * 1e6));
    }
}

static const uint8_t *map_capture(const char *path, size_t *size)
{
    int fd = open(path, O_RDONLY);
    struct stat status;

    if (fd < 0 || fstat(fd, &status) < 0)
        err(1, "%s", path);

    const uint8_t *bytes = mmap(NULL, status.st_size, PROT_READ, MAP_SHARED | MAP_POPULATE, fd, 0);

    if (bytes == MAP_FAILED)
        err(1, "%s", path);
    close(fd);
    *size = status.st_size;
    return bytes;
}

int main(int argc, char **argv)
{
    int links[LINKS_MAX], link_count = argc - 3;

    if (link_count < 1 || link_count > LINKS_MAX)
        errx(2, "wrong usage");
    for (int i = 0; i < link_count; i++)
        links[i] = open_link(argv[3 + i]);

    char *unit;
    size_t size, packets = 0;
    const uint8_t *capture = map_capture(argv[1], &size);
    double rate = strtod(argv[2], &unit), began = weir_monotonic_seconds(), first = 0, sending = 0;
    bool by_packet = !strcmp(unit, "pps");
    struct record record;

    for (size_t at = FILE_HEADER; at + sizeof(record) <= size; at += record.len, packets++) {
        memcpy(&record, capture + at, sizeof(record));
        at += sizeof(record);

        double time = record.seconds + record.micros / 1e6;

        if (rate > 0)
            time = (by_packet ? (double)packets : (double)at * 8e-6) / rate;
        if (!packets)
            first = time;

        double before = wait_until(began + time - first);

        for (int i = 0; i < link_count; i++) {
            if (send(links[i], capture + at, record.len, 0) < 0 && errno != EMSGSIZE)
                err(1, "sending packet %zu", packets + 1);
        }
        sending += weir_monotonic_seconds() - before;
    }
    printf("%zu %.0f\n", packets, sending * 1e9);
    return 0;
}
