// SPDX-License-Identifier: GPL-2.0-only
#include "core/status.h"

#include "core/rundir.h"
#include "core/text.h"

#include <fnmatch.h>
#include <poll.h>
#include <pthread.h>
#include <string.h>
#include <sys/socket.h>

#define USUAL_ROOM 100000 /* bytes that a socket takes at once */

struct question {
    struct sockaddr_un address;
    int fd; /* negative if it could not even be asked */
};

typedef WEIR_VECTOR(struct question) question_list;

static int ask(const struct sockaddr_un *address, void *data, struct weir_error *error)
{
    question_list *questions = data;
    WEIR_CLOSE int fd = weir_rundir_open(address, SOCK_STREAM | SOCK_NONBLOCK);

    if (fd == -EACCES)
        return weir_fail(error, EACCES, "only root may ask %s", address->sun_path);
    /* EAGAIN: it has hung for so long that its backlog is full. */
    if (fd < 0 && fd != -EAGAIN)
        return 0;
    if (!WEIR_PUSH(*questions, (struct question){*address, fd}))
        return weir_fail(error, ENOMEM, "out of memory");
    weir_take_fd(&fd);
    return 0;
}

struct listening {
    int fd;
    double deadline;
};

static size_t read_in_time(void *buffer, size_t size, void *data)
{
    const struct listening *listening = data;
    struct pollfd answer = {.fd = listening->fd, .events = POLLIN};
    double left = WEIR_MAX(listening->deadline - weir_monotonic_seconds(), 0);

    if (answer.fd < 0 || TEMP_FAILURE_RETRY(poll(&answer, 1, (int)(left * 1000))) <= 0)
        return 0;
    return (size_t)read(answer.fd, buffer, size);
}

static json_t *describe_silence(const char *path)
{
    const char *name = strrchr(path, '/') + 1;
    json_auto_t *part = weir_json_bytes(name, strcspn(name, "-."));
    bool is_plugin = !fnmatch("suricata-*", name, 0);
    char reason[sizeof(struct sockaddr_un) + 32];

    snprintf(reason, sizeof(reason), "no answer from %s", path);
    return json_pack("{s:s, s:b, s:o, s:s?}", "part", "unknown", "active", false, "reason",
                     weir_json_text(reason), "silent_part",
                     is_plugin ? "offload" : json_string_value(part));
}

int weir_status_collect_within(const char *run_dir, double seconds, json_t *statuses,
                               struct weir_error *error)
{
    question_list questions = {0};
    int result = weir_rundir_each(run_dir, "*.status.@(sock|json)", ask, &questions, error);
    double deadline = weir_monotonic_seconds() + (result < 0 ? 0 : seconds);

    for (size_t i = 0; i < questions.count; i++) {
        WEIR_CLOSE int fd = questions.items[i].fd;
        json_t *status = json_load_callback(read_in_time, &(struct listening){fd, deadline},
                                            JSON_DISABLE_EOF_CHECK | JSON_ALLOW_NUL, NULL);

        json_array_append_new(
            statuses, status ? status : describe_silence(questions.items[i].address.sun_path));
    }
    free(questions.items);
    return result;
}

int weir_status_collect(const char *run_dir, json_t *statuses, struct weir_error *error)
{
    return weir_status_collect_within(run_dir, WEIR_ANSWER_SECONDS, statuses, error);
}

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
