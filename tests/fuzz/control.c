// SPDX-License-Identifier: GPL-2.0-only
/* Requests on a control socket. The host detector's has the commands that take arguments. */
#include "fuzz.h"

#include "core/control.h"
#include "core/rundir.h"
#include "parts/host/detector.h"
#include "parts/host/record.h"

#include <sys/socket.h>
#include <zlib.h>

#define MAX_REQUESTS 8
#define ROOM 4

/* One process of two threads runs the first profile. */
int __wrap_weir_host_kernel_scan(struct weir_host_kernel *kernel, weir_host_threads *threads,
                                 struct weir_error *error)
{
    for (uint32_t tid = 40; tid < 42; tid++)
        CHECK(WEIR_PUSH(*threads, (struct weir_host_thread){40, tid, 900, 1, .comm = "busy"}));
    return 0;
}

/* What a request leaves behind can be loaded again. */
int __wrap_weir_host_archive_save(struct weir_host_archive *archive,
                                  const struct weir_host_profiles *profiles,
                                  struct weir_error *error)
{
    static struct weir_host_profile again;

    WEIR_HOST_EACH (profile, profiles) {
        json_auto_t *record = weir_host_record_write(profiles, profile);

        CHECK(!weir_host_record_read(&again, record, error));
    }
    return 0;
}

int __wrap_weir_host_archive_delete(struct weir_host_archive *archive, uint32_t slot,
                                    const struct weir_host_key *key, struct weir_error *error)
{
    return 0;
}

/* As in `weir host run`, but with nothing in the kernel. */
static struct weir_host *open_host(void)
{
    static struct weir_settings settings = {.state_dir = SCRATCH};
    static struct weir_host_control control;
    struct weir_error error;
    struct weir_host *host;

    CHECK(!weir_host_open(&host, WEIR_HOST_READING, &settings, NULL, NULL, &error));
    CHECK(weir_host_profiles_add(&host->profiles, &(struct weir_host_key){.path = "/bin/busy"}));
    control = (struct weir_host_control){0};
    host->kernel.control = &control;
    host->mode = WEIR_HOST_ALONE;
    return host;
}

/* Without the epochs, which `resume` moves. */
static uint64_t digest_of(const struct weir_host_profiles *profiles)
{
    uint64_t digest = 0;

    WEIR_HOST_EACH (profile, profiles) {
        digest = crc32(digest + profile->state, (const Bytef *)&profile->key, sizeof(profile->key));
        digest = crc32(digest, (const Bytef *)profile->words, sizeof(profile->words));
    }
    return digest;
}

/* No client can pass for another process. An import that fails changes nothing. */
static json_t *handle(const char *part, const json_t *request, void *data, struct weir_error *error)
{
    struct weir_host *host = data;
    uint64_t before = digest_of(&host->profiles);
    json_t *answer = weir_host_command(host, request, error);

    CHECK(!json_is_object(request) ||
          json_integer_value(json_object_get(request, "peer")) == getpid());
    if (weir_host_only_reads(request) ||
        (!answer && !strcmp(text_in(request, "command"), "import")))
        CHECK(digest_of(&host->profiles) == before);
    return answer;
}

/* The request is whole before it is read, and the answer fits in the socket, so nothing waits. */
static void ask(struct weir_host *host, struct input request)
{
    static const struct sockaddr_un address = {AF_UNIX, SCRATCH "/control.sock"};
    static char text[1 << 18];
    static int listener;
    struct weir_error error;

    listener = listener ? listener : weir_control_listen(SCRATCH, &error);

    WEIR_CLOSE int fd = weir_rundir_open(&address, SOCK_STREAM);

    CHECK(fd >= 0 && send(fd, request.at, request.size, 0) >= 0 && !shutdown(fd, SHUT_WR));
    weir_control_answer(listener, handle, host);

    ssize_t size = recv(fd, text, sizeof(text), MSG_DONTWAIT);
    json_auto_t *reply = json_loadb(text, WEIR_MAX(size, 0), JSON_ALLOW_NUL, NULL);

    CHECK(json_object_size(reply) == 1);
    CHECK(json_is_array(json_object_get(reply, "answer")) || *text_in(reply, "error"));
}

/* A request on each line. */
TARGET(control)
{
    struct weir_host *host = open_host();
    struct weir_error error;

    host->profiles.room = ROOM;
    for (int i = 0; i < MAX_REQUESTS && input.size; i++)
        ask(host, take_until(&input, "\n"));
    host->profiles.room = WEIR_HOST_PROFILES;
    CHECK(!weir_host_close(host, &error));
}
