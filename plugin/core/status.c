// SPDX-License-Identifier: GPL-2.0-only
#include "core/status.h"

#include "core/rundir.h"

#include <pthread.h>
#include <string.h>
#include <sys/socket.h>

#define USUAL_ROOM 100000 /* bytes that a socket takes at once */

int weir_status_listen(const char *run_dir, const char *name, struct weir_error *error)
{
    return weir_rundir_listen(run_dir, name, ".status.sock", SOCK_STREAM, error);
}

void weir_status_answer(int listener, const json_t *status)
{
    WEIR_CLOSE int fd = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
    WEIR_FREE char *text = json_dumps(status, JSON_COMPACT);

    if (fd < 0 || !text)
        return;

    /* The whole answer must fit, since a reader is never waited for. */
    int size = (int)strlen(text);

    if (size > USUAL_ROOM && setsockopt(fd, SOL_SOCKET, SO_SNDBUFFORCE, &size, sizeof(size)) < 0)
        setsockopt(fd, SOL_SOCKET, SO_SNDBUF, &size, sizeof(size));
    send(fd, text, size, MSG_NOSIGNAL | MSG_DONTWAIT);
}

static struct {
    int fd;
    json_t *status;
} left;

static void write_left(void)
{
    json_object_set_new(left.status, "pid", json_integer(getpid()));
    if (lseek(left.fd, 0, SEEK_SET) == 0)
        json_dumpfd(left.status, left.fd, JSON_COMPACT);
}

int weir_status_leave(const char *run_dir, const char *name, json_t *status,
                      struct weir_error *error)
{
    left.fd = weir_rundir_create(run_dir, name, ".status.json", error);
    if (left.fd < 0)
        return left.fd;
    left.status = json_incref(status);
    write_left();
    return -pthread_atfork(NULL, NULL, write_left);
}
