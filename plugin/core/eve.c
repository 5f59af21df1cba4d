// SPDX-License-Identifier: GPL-2.0-only
#include "core/eve.h"

#include "core/address.h"
#include "core/eve_text.h"
#include "core/events.h"
#include "core/log.h"
#include "core/own_addresses.h"
#include "core/rundir.h"

#include <fcntl.h>
#include <libgen.h>
#include <netinet/in.h>
#include <poll.h>
#include <pthread.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/uio.h>

#define REFRESH_SECONDS 1
#define LOOPBACK_IFINDEX 1
#define ADDRESS_SECONDS 60
#define BACKLOG_BYTES (8 << 20)
#define PATIENCE_MS 200

struct weir_eve {
    pthread_mutex_t lock;
    char run_dir[PATH_MAX], path[PATH_MAX];
    uint32_t sid_base;
    int suricata, file;
    bool stalled; /* Suricata let us wait in vain, and has taken nothing since */
    bool torn;
    double connect_at, check_file_at, find_address_at;
    char address[WEIR_PREFIX_SIZE];
    struct weir_eve_text text;
    unsigned long long lost; /* since the last that was written */
};

static void drop(int *fd)
{
    if (*fd >= 0)
        close(weir_take_fd(fd));
}

void weir_eve_reopen(struct weir_eve *eve, const struct weir_settings *settings)
{
    pthread_mutex_lock(&eve->lock);
    memcpy(eve->run_dir, settings->run_dir, PATH_MAX);
    memcpy(eve->path, settings->eve.filename, PATH_MAX);
    eve->sid_base = settings->eve.sid_base;
    drop(&eve->file);
    pthread_mutex_unlock(&eve->lock);
}

struct weir_eve *weir_eve_open(const struct weir_settings *settings)
{
    struct weir_eve *eve = malloc(sizeof(*eve));

    if (!eve)
        return NULL;
    *eve = (struct weir_eve){.lock = PTHREAD_MUTEX_INITIALIZER, .suricata = -1, .file = -1};
    weir_eve_reopen(eve, settings);
    return eve;
}

void weir_eve_close(struct weir_eve *eve)
{
    if (!eve)
        return;
    drop(&eve->suricata);
    drop(&eve->file);
    free(eve->text.items);
    free(eve);
}

static int try_suricata(const struct sockaddr_un *address, void *data, struct weir_error *error)
{
    struct weir_eve *eve = data;
    int backlog = BACKLOG_BYTES;

    eve->suricata = weir_rundir_open(address, SOCK_SEQPACKET | SOCK_NONBLOCK);
    if (eve->suricata < 0)
        return 0;
    setsockopt(eve->suricata, SOL_SOCKET, SO_SNDBUFFORCE, &backlog, sizeof(backlog));
    return 1;
}

static bool send_event(struct weir_eve *eve, char kind, const char *text, size_t size)
{
    struct iovec parts[] = {{&kind, 1}, {(void *)text, size}};
    const struct msghdr message = {.msg_iov = parts, .msg_iovlen = WEIR_COUNT(parts)};
    struct weir_error ignored;

    if (eve->suricata < 0 && weir_is_due(&eve->connect_at, REFRESH_SECONDS))
        weir_rundir_each(eve->run_dir, "*" WEIR_EVENTS_SUFFIX, try_suricata, eve, &ignored);
    while (eve->suricata >= 0 && size < WEIR_EVENT_SIZE_MAX) {
        struct pollfd room = {.fd = eve->suricata, .events = POLLOUT};

        if (sendmsg(eve->suricata, &message, MSG_NOSIGNAL) >= 0) {
            eve->stalled = false;
            return true;
        }
        if (errno != EAGAIN)
            drop(&eve->suricata);
        else if (eve->stalled)
            break;
        else
            eve->stalled = poll(&room, 1, PATIENCE_MS) <= 0;
    }
    return false;
}

static bool was_rotated(const struct weir_eve *eve)
{
    struct stat named, held;

    return stat(eve->path, &named) < 0 || fstat(eve->file, &held) < 0 ||
           named.st_ino != held.st_ino;
}

/* Removes the start of a record that a full disk cut short, unless another has followed it. */
static bool take_back(int file, size_t written)
{
    off_t end = lseek(file, 0, SEEK_CUR);
    struct stat now;

    return fstat(file, &now) == 0 && now.st_size == end &&
           ftruncate(file, end - (off_t)written) == 0;
}

static bool append(struct weir_eve *eve, const char *text, size_t size)
{
    /* A piece of a record that could not be taken back must not spoil the next. */
    struct iovec parts[] = {{"\n", eve->torn}, {(void *)text, size}, {"\n", 1}};

    if (eve->file >= 0 && weir_is_due(&eve->check_file_at, REFRESH_SECONDS) && was_rotated(eve))
        drop(&eve->file);
    if (eve->file < 0) {
        WEIR_FREE char *copy = strdup(eve->path);

        weir_make_folders(dirname(copy), 0750);
        eve->file = open(eve->path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0640);
    }

    ssize_t written = eve->file < 0 ? -1 : writev(eve->file, parts, WEIR_COUNT(parts));

    if (written < 0)
        return false;

    bool whole = (size_t)written == eve->torn + size + 1;

    if (whole || !take_back(eve->file, written))
        eve->torn = !whole;
    errno = ENOSPC;
    return whole;
}

/* The first IPv4 address that leads anywhere, else the first such IPv6 one. */
static const char *host_address(struct weir_eve *eve)
{
    struct weir_prefix best = weir_prefix_of(AF_INET, "\x7f\0\0\1");
    struct weir_own_addresses own = {0};
    bool found = false;

    if (!weir_is_due(&eve->find_address_at, ADDRESS_SECONDS))
        return eve->address;
    weir_own_addresses_list(&own);
    for (size_t i = 0; i < own.count; i++) {
        const struct weir_own_address *at = &own.items[i];

        if (at->ifindex == LOOPBACK_IFINDEX || at->link_local)
            continue;
        if (!found || (weir_prefix_is_ipv4(&at->prefix) && !weir_prefix_is_ipv4(&best)))
            best = at->prefix;
        found = true;
    }
    free(own.items);
    return weir_prefix_text(&best, eve->address);
}

void weir_eve_alert(struct weir_eve *eve, const struct weir_alert *alert)
{
    struct weir_eve_text *text = &eve->text;
    struct weir_alert whole = *alert;

    pthread_mutex_lock(&eve->lock);
    whole.src_ip = alert->src_ip ? alert->src_ip : host_address(eve);
    whole.dest_ip = alert->dest_ip ? alert->dest_ip : host_address(eve);

    bool done = weir_eve_format(text, &whole, eve->sid_base) &&
                (send_event(eve, WEIR_EVENT_RECORD, text->items, text->count) ||
                 append(eve, text->items, text->count));

    if (!done && !eve->lost)
        weir_log(WEIR_LOG_WARNING, "cannot write EVE records to %s: %s", eve->path,
                 strerror(errno));
    if (done && eve->lost)
        weir_log(WEIR_LOG_WARNING, "%llu EVE records were lost", eve->lost);
    eve->lost = done ? 0 : eve->lost + 1;
    pthread_mutex_unlock(&eve->lock);
    json_decref(alert->metadata);
}

void weir_eve_counters(struct weir_eve *eve, const json_t *counters)
{
    WEIR_FREE char *text = json_dumps(counters, JSON_COMPACT);

    pthread_mutex_lock(&eve->lock);
    if (text)
        send_event(eve, WEIR_EVENT_COUNTERS, text, strlen(text));
    pthread_mutex_unlock(&eve->lock);
}
