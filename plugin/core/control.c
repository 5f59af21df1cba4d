// SPDX-License-Identifier: GPL-2.0-only
#include "core/control.h"

#include "core/rundir.h"
#include "core/text.h"

#include <string.h>
#include <sys/socket.h>

#define ENTRY "control.sock"
#define CALL_SECONDS 120

static bool send_json(int fd, const json_t *value)
{
    WEIR_FREE char *text = json_dumps(value, JSON_COMPACT);
    size_t size = text ? strlen(text) : 0;

    for (size_t at = 0; at < size;) {
        ssize_t sent = send(fd, text + at, size - at, MSG_NOSIGNAL);

        if (sent < 0)
            return false;
        at += sent;
    }
    return size && shutdown(fd, SHUT_WR) == 0;
}

static size_t receive_some(void *buffer, size_t size, void *fd)
{
    return (size_t)read(*(int *)fd, buffer, size);
}

static json_t *receive_json(int fd)
{
    return json_load_callback(receive_some, &fd, JSON_ALLOW_NUL, NULL);
}

static void set_patience(int fd, int seconds)
{
    const struct timeval patience = {.tv_sec = seconds};

    setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof(patience));
    setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof(patience));
}

static int call(const char *run_dir, const json_t *message, json_t **answer,
                struct weir_error *error)
{
    struct sockaddr_un address;
    int result = weir_rundir_place(&address, run_dir, ENTRY, error);
    WEIR_CLOSE int fd = result < 0 ? result : weir_rundir_open(&address, SOCK_STREAM);

    if (result < 0)
        return result;
    if (fd == -ENOENT || fd == -ECONNREFUSED)
        return weir_fail(error, ECONNREFUSED, "no daemon runs in %s; start `weir run`", run_dir);
    if (fd < 0)
        return weir_fail(error, -fd, "%s: %s", address.sun_path, strerror(-fd));
    set_patience(fd, CALL_SECONDS);

    json_auto_t *reply = send_json(fd, message) ? receive_json(fd) : NULL;
    const char *complaint = json_string_value(json_object_get(reply, "error"));

    *answer = json_incref(json_object_get(reply, "answer"));
    return *answer
               ? 0
               : weir_fail(error, EIO, "%s", complaint ? complaint : "the daemon gave no answer");
}

json_t *weir_control_call(const char *run_dir, const char *part, json_t *request,
                          struct weir_error *error)
{
    json_t *message = json_pack("{s:s, s:o}", "part", part, "request", request), *answer = NULL;
    int result = call(run_dir, message, &answer, error);

    json_decref(message);
    errno = -result;
    return answer;
}

int weir_control_listen(const char *run_dir, struct weir_error *error)
{
    struct sockaddr_un address;
    int result = weir_rundir_place(&address, run_dir, ENTRY, error);

    if (result < 0)
        return result;
    unlink(address.sun_path);
    return weir_rundir_bind(&address, SOCK_STREAM, error);
}

/* As this process sees it, which a client in another PID namespace could not tell. */
static json_t *peer_of(int fd)
{
    struct ucred peer = {0};
    socklen_t size = sizeof(peer);

    getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &size);
    return json_integer(peer.pid);
}

void weir_control_answer(int listener, weir_control_handler *handle, void *data)
{
    WEIR_CLOSE int fd = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
    struct weir_error error = {"the request is malformed"};

    if (fd < 0)
        return;
    set_patience(fd, WEIR_ANSWER_SECONDS);

    json_auto_t *message = receive_json(fd);
    const char *part = json_string_value(json_object_get(message, "part"));
    json_t *request = json_object_get(message, "request");

    json_object_set_new(request, "peer", peer_of(fd));

    json_t *answer = part ? handle(part, request, data, &error) : NULL;
    json_auto_t *reply = json_pack("{s:o}", answer ? "answer" : "error",
                                   answer ? answer : weir_json_text(error.text));

    send_json(fd, reply);
}
