// SPDX-License-Identifier: GPL-2.0-only
#include "cli/ask.h"

#include "core/aside.h"
#include "core/text.h"

#include <fnmatch.h>
#include <poll.h>
#include <string.h>
#include <sys/socket.h>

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

struct timed_read {
    int fd;
    double deadline;
};

static size_t read_in_time(void *buffer, size_t size, void *data)
{
    const struct timed_read *reading = data;
    struct pollfd answer = {.fd = reading->fd, .events = POLLIN};
    double left = WEIR_MAX(reading->deadline - weir_monotonic_seconds(), 0);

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
    return json_pack("{s:s, s:b, s:s, s:o, s:s?}", "part", "unknown", "active", false,
                     "reason_code", "no-answer", "reason", weir_json_text(reason), "silent_part",
                     is_plugin ? "offload" : json_string_value(part));
}

int weir_ask_parts(const char *run_dir, double seconds, json_t *statuses, struct weir_error *error)
{
    question_list questions = {0};
    int result = weir_rundir_each(run_dir, "*.status.@(sock|json)", ask, &questions, error);
    double deadline = weir_monotonic_seconds() + (result < 0 ? 0 : seconds);

    for (size_t i = 0; i < questions.count; i++) {
        WEIR_CLOSE int fd = questions.items[i].fd;
        json_t *status = json_load_callback(read_in_time, &(struct timed_read){fd, deadline},
                                            JSON_DISABLE_EOF_CHECK | JSON_ALLOW_NUL, NULL);

        json_array_append_new(
            statuses, status ? status : describe_silence(questions.items[i].address.sun_path));
    }
    free(questions.items);
    return result;
}

void weir_add_damage_status(const char *state_dir, json_t *statuses)
{
    json_auto_t *kept = weir_kept_aside(state_dir, "*");
    const char *first = json_string_value(json_array_get(kept, 0));

    if (!first)
        return;

    json_t *reason =
        json_sprintf("%s%s was damaged and set aside; see docs/guide/faults.md, then remove it",
                     first, json_array_size(kept) > 1 ? ", among others," : "");

    json_array_append_new(statuses,
                          json_pack("{s:s, s:b, s:s, s:o, s:O}", "part", "state", "active", false,
                                    "reason_code", "damaged", "reason", reason, "damaged", kept));
}

bool weir_status_is_of(const json_t *status, const char *part)
{
    const char *name = json_string_value(json_object_get(status, "part"));

    return name && !strcmp(name, part);
}
