// SPDX-License-Identifier: GPL-2.0-only
/* What the worker, which reads hostile text, may ask of the daemon, and how it reads the answers.
 */
#include "fuzz.h"

#include "parts/jail/fd_broker.h"
#include "parts/jail/sources/files.h"

#include <fcntl.h>
#include <sys/socket.h>

#define MAX_STEPS 12
#define LOG SCRATCH "/log"

enum step {
    ASK,     /* a length and a packet for the daemon */
    RESTART, /* of the worker */
    REPLY,   /* a length and a packet for the worker */
    STEPS,
};

/* The real search has a thread, for which the daemon waits by the clock. */
int __wrap_weir_search_start(const char *pattern, int inotify_fd)
{
    WEIR_CLOSE int fd = open(LOG, O_RDONLY | O_CREAT | O_CLOEXEC, 0600);
    int pair[2];

    CHECK(!strncmp(pattern, LOG, strlen(LOG)) && !socketpair(AF_UNIX, SOCK_SEQPACKET, 0, pair));
    CHECK(!weir_wire_send(pair[1], 0, "1 " LOG, fd));
    CHECK(!weir_wire_send(pair[1], -EACCES, "cannot open another", -1));
    close(pair[1]);
    return pair[0];
}

/* A user has only so many of the real ones. */
int __wrap_inotify_init1(int flags)
{
    return dup(SCRATCH_FD);
}

static const struct weir_sources *configure(void)
{
    static struct weir_sources sources;
    static struct weir_jails jails;
    static struct weir_node *section;
    struct weir_error error;

    if (section)
        return &sources;
    section = tree_of("jails: {a: {filter: sshd, ignoreself: no, files: " LOG
                      ", journal: yes, syslog: sshd, weirlog: yes}}");
    CHECK(!weir_jails_read(&jails, section, &error));
    CHECK(!weir_sources_configure(&sources, &jails, SCRATCH, &error));
    return &sources;
}

/* It is something that the settings name, and a file can only be read. */
static void check_passed_fd(const char *name, int fd)
{
    struct stat status;

    CHECK(!fstat(fd, &status));
    if (S_ISREG(status.st_mode))
        CHECK(!strcmp(weir_globs_parse(name).path, LOG) &&
              (fcntl(fd, F_GETFL) & O_ACCMODE) == O_RDONLY);
    else
        CHECK(S_ISSOCK(status.st_mode) ? !!strstr(name, " " SCRATCH "/")
                                       : !strcmp(name, "inotify"));
    close(fd);
}

/* A request gets one whole answer, or is refused and gets nothing. */
static void ask(const int channel[2], struct weir_fd_cache *cache, struct input request)
{
    struct weir_fd_message message;
    int fd = 0;

    CHECK(send(channel[1], request.at, request.size, 0) >= 0);

    int result = weir_fd_broker_serve(channel[0], configure(), cache);

    CHECK(result ? result == (request.size ? -EPROTO : -EPIPE)
                 : request.size == sizeof(struct weir_request));
    while (!result && fd >= 0) {
        CHECK(!weir_wire_receive(channel[1], &message, &fd));
        if (fd >= 0)
            check_passed_fd(message.text, fd);
        else
            CHECK(!message.result || *message.text);
    }
    CHECK(weir_wire_receive(channel[1], &message, &fd) == -EPIPE && cache->count <= 3);
}

static void reply(const int channel[2], struct input packet)
{
    struct weir_fd_message message;
    int fd;

    CHECK(send(channel[0], packet.at, packet.size, 0) >= 0);
    if (weir_wire_receive(channel[1], &message, &fd) < 0) {
        CHECK(packet.size < sizeof(message.result));
        return;
    }
    take_bytes(&packet, sizeof(message.result));

    WEIR_FREE char *text = text_of(take_bytes(&packet, sizeof(message.text) - 1));

    CHECK(fd < 0 && !strcmp(message.text, text));
}

static void restart(struct weir_fd_cache *cache)
{
    weir_fd_cache_prune(cache);
    weir_fd_cache_reset(cache);
}

TARGET(fd_broker)
{
    struct weir_fd_cache cache = {0};
    int channel[2];

    CHECK(!socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK, 0, channel));
    for (int i = 0; i < MAX_STEPS && input.size; i++) {
        enum step step = take_number(&input, 1) % STEPS;

        if (step == ASK)
            ask(channel, &cache, take_bytes(&input, take_number(&input, 1)));
        else if (step == REPLY)
            reply(channel, take_bytes(&input, take_number(&input, 2)));
        else
            restart(&cache);
    }
    restart(&cache);
    restart(&cache);
    CHECK(!cache.count && access(SCRATCH "/syslog.sock", F_OK) < 0);
    free(cache.items);
    close(channel[0]);
    close(channel[1]);
}
