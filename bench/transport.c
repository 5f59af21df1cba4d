// SPDX-License-Identifier: GPL-2.0-only
/*
 * transport WAY READERS COUNT RATE CONTENT FOLDER: one writer and its readers, as processes.
 * WAY is socket, memory, or unbatched: a blocking send for each message and reader, as in the
 * thesis. RATE is in messages a second, or 0 for no limit. CONTENT is ready, formatted or timed.
 * Prints the seconds of CPU and of the clock; before that, if timed, the delay of each message.
 */
#include "libweirlog/weirlog.h"

#include <err.h>
#include <errno.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define MAX_READERS 2
#define LINE                                                                                       \
    "Dec 25 10:00:00 gate sshd[4242]: Failed password for root from 10.%u.%u.%u port %u ssh2"
#define SECOND 1000000000L

static struct {
    bool unbatched, shared, formatted, timed;
    long readers, count, rate;
    const char *folder;
    int sockets[MAX_READERS][2];
} run;

static void require(bool condition, const char *what)
{
    if (!condition)
        errx(1, "%s", what);
}

static long now(void)
{
    struct timespec time;

    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * SECOND + time.tv_nsec;
}

static void read_batches(int ready)
{
    const struct weirlog_message *message;
    struct weirlog_reader *reader;
    long sent;

    require(weirlog_listen(&reader, run.folder, NULL, WEIRLOG_NO_GROUP) == 0, "cannot listen");
    require(write(ready, "", 1) == 1, "cannot report");
    for (long i = 0; i < run.count; i++) {
        require(weirlog_read(reader, &message, 20000) == 1, "a message is missing");
        require(message->text[message->length - 1] == '2', "a message is damaged");
        if (run.timed) {
            memcpy(&sent, message->text, sizeof(sent));
            printf("%.9f\n", (double)(now() - sent) / SECOND);
        }
    }
    weirlog_reader_close(reader);
}

static void read_singly(int ready, int fd)
{
    char text[256];

    require(write(ready, "", 1) == 1, "cannot report");
    for (long i = 0; i < run.count; i++)
        require(read(fd, text, sizeof(text)) > 0, "a message is missing");
}

static void sleep_until(long time)
{
    clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME,
                    &(struct timespec){time / SECOND, time % SECOND}, NULL);
}

static void send_one(struct weirlog *log, const char *text, size_t length)
{
    for (long i = 0; run.unbatched && i < run.readers; i++)
        require(write(run.sockets[i][1], text, length) > 0, "cannot send");
    require(run.unbatched || weirlog_write(log, text, length) == 0, "cannot write");
}

static void write_all(void)
{
    /* A millisecond's messages at a time, so that keeping the rate costs little. */
    long began = now(), burst = run.rate > 1000 && !run.timed ? run.rate / 1000 : 1, due = 0;
    struct weirlog *log;
    char text[256];
    int length = snprintf(text, sizeof(text), LINE, 100, 100, 100, 40000);

    require(
        !weirlog_open(&log, run.folder, WEIRLOG_WAIT | (run.shared ? WEIRLOG_SHARED_MEMORY : 0), 0),
        "cannot open");
    for (unsigned i = 0; i < run.count; i++) {
        if (run.rate && i == due) {
            sleep_until(began + i * SECOND / run.rate);
            due += burst;
        }
        if (run.formatted)
            length =
                snprintf(text, sizeof(text), LINE, i >> 16 & 255, i >> 8 & 255, i & 255, i & 65535);
        if (run.timed)
            memcpy(text, &(long){now()}, sizeof(long));
        send_one(log, text, length);
    }
    while (weirlog_flush(log, 0) == -ETIMEDOUT)
        sleep_until(now() + SECOND / 1000);
    weirlog_close(log);
}

static void start_reader(int sockets[2])
{
    int ready[2];
    char byte;

    require(!pipe(ready) && !socketpair(AF_UNIX, SOCK_SEQPACKET, 0, sockets), "no descriptors");
    if (fork() == 0) {
        if (run.unbatched)
            read_singly(ready[1], sockets[0]);
        else
            read_batches(ready[1]);
        exit(0);
    }
    close(ready[1]);
    require(read(ready[0], &byte, 1) == 1, "a reader did not start");
}

static double cpu_seconds(int who)
{
    struct rusage usage;

    getrusage(who, &usage);
    return (double)(usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) +
           (double)(usage.ru_utime.tv_usec + usage.ru_stime.tv_usec) / 1e6;
}

int main(int argc, char **argv)
{
    long began;
    int status;

    require(argc == 7, "usage: transport WAY READERS COUNT RATE CONTENT FOLDER");
    run.unbatched = !strcmp(argv[1], "unbatched");
    run.shared = !strcmp(argv[1], "memory");
    run.readers = strtol(argv[2], NULL, 10);
    run.count = strtol(argv[3], NULL, 10);
    run.rate = strtol(argv[4], NULL, 10);
    run.formatted = !strcmp(argv[5], "formatted");
    run.timed = !strcmp(argv[5], "timed");
    run.folder = argv[6];
    require(run.readers <= MAX_READERS, "too many readers");
    for (long i = 0; i < run.readers; i++)
        start_reader(run.sockets[i]);

    double before = cpu_seconds(RUSAGE_SELF);

    began = now();
    write_all();
    while (wait(&status) > 0)
        require(status == 0, "a reader failed");
    printf("%f %f\n", cpu_seconds(RUSAGE_SELF) - before + cpu_seconds(RUSAGE_CHILDREN),
           (double)(now() - began) / SECOND);
    return 0;
}
