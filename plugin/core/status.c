// SPDX-License-Identifier: GPL-2.0-only
#include "core/status.h"

#include "core/rundir.h"

#include <pthread.h>
#include <string.h>
#include <sys/socket.h>

static int collect(const struct sockaddr_un *address, void *statuses, struct weir_error *error)
{
    WEIR_CLOSE int fd = weir_rundir_open(address, SOCK_STREAM);

    if (fd == -EACCES)
        return weir_fail(error, EACCES, "only root may ask %s", address->sun_path);
    if (fd < 0)
        return 0;

    json_t *status = json_loadfd(fd, JSON_DISABLE_EOF_CHECK | JSON_ALLOW_NUL, NULL);

    if (!status)
        status = json_pack("{s:s, s:b, s:s+}", "part", "unknown", "active", false, "reason",
                           "no answer from ", address->sun_path);
    json_array_append_new(statuses, status);
    return 0;
}

int weir_status_collect(const char *run_dir, json_t *statuses, struct weir_error *error)
{
    return weir_rundir_each(run_dir, "*.status.@(sock|json)", collect, statuses, error);
}

int weir_status_listen(const char *run_dir, const char *name, struct weir_error *error)
{
    return weir_rundir_listen(run_dir, name, ".status.sock", SOCK_STREAM, error);
}

void weir_status_answer(int listener, const json_t *status)
{
    WEIR_CLOSE int fd = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
    WEIR_FREE char *text = json_dumps(status, JSON_COMPACT);

    if (fd >= 0 && text)
        send(fd, text, strlen(text), MSG_NOSIGNAL | MSG_DONTWAIT);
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
