// SPDX-License-Identifier: GPL-2.0-only
/* Sources that read positions and alerts. */
#include "fuzz.h"
#include "stand_ins.h"

#include "core/feed_format.h"
#include "parts/jail/sources/suricata.h"
#include "sources/logfile.h"
#include "sources/readers.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <sys/socket.h>

static int plugin_fd;
static const json_t *alert;

int __wrap_weir_source_open(struct weir_source *source, uint64_t request,
                            weir_source_receiver *receive, void *context, struct weir_error *error)
{
    int pair[2];

    CHECK(!socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK, 0, pair));
    plugin_fd = pair[1];
    receive(context, "plugin", pair[0]);
    return 0;
}

/* Only the outside end is blamed, if it is not the victim and its address cannot be forged. */
void __wrap_weir_source_fail(struct weir_source *source, unsigned jail, int family,
                             const void *address, const char *reason)
{
    const json_t *ends = json_object_get(alert, "ends");
    size_t outside = json_is_true(json_object_get(json_array_get(ends, 0), "home"));
    const json_t *end = json_array_get(ends, outside);
    struct in6_addr expected;

    CHECK(json_is_true(json_object_get(json_array_get(ends, !outside), "home")));
    CHECK(json_is_false(json_object_get(end, "home")) &&
          json_is_false(json_object_get(end, "target")));
    CHECK(json_is_true(json_object_get(alert, "handshake")) &&
          json_is_false(json_object_get(alert, "tunnel")));
    CHECK(json_integer_value(json_object_get(alert, "sid")) != 150);
    CHECK(inet_pton(family, json_string_value(json_object_get(end, "ip")), &expected) == 1);
    CHECK(!memcmp(address, &expected, family == AF_INET ? 4 : 16));
}

void __wrap_weir_source_count(struct weir_source *source, unsigned jail, size_t counter)
{
    CHECK(counter >= weir_suricata_source.first_own_counter && counter < WEIR_MAX_OWN_COUNTERS);
}

static void *subscribe(void)
{
    static struct weir_subscriber jail = {.name = "alerts"};
    struct weir_source_setup setup = {.subscribers = &jail, .count = 1, .run_dir = SCRATCH};
    struct weir_error error;
    sd_event *loop;
    static struct weir_alert_settings settings;
    void *self = calloc(1, weir_suricata_reader.size);

    jail.value = tree_of("{sids: 100-200, ignore-sids: 150, classes: attempted-admin, severity: 1,"
                         " action: drop, metadata: a, message: m}");
    CHECK(sd_event_new(&loop) >= 0 && !weir_suricata_source.configure(&settings, &setup, &error));
    CHECK(!weir_suricata_reader.start(self, &settings, NULL, loop, &error));
    return self;
}

TARGET(alert_feed)
{
    static void *self;
    struct input message = take_bytes(&input, WEIR_FEED_MESSAGE_MAX);
    json_auto_t *parsed = json_loadb(message.at, message.size, 0, NULL);

    self = self ? self : subscribe();
    alert = parsed;
    CHECK(send(plugin_fd, message.at, message.size, 0) >= 0);
    weir_suricata_reader.drain(self);
    alert = NULL;
}

/* A position's name and text, each on a line, and the log. Reading goes on from there to an end. */
TARGET(position)
{
    WEIR_FREE char *name = text_of(take_until(&input, "\n"));
    WEIR_FREE char *text = text_of(take_until(&input, "\n"));
    struct weir_logfile file = {.inode = 7, .device = 1};
    struct weir_file_mark again;

    write_file(SCRATCH "/log", input);
    CHECK((file.fd = open(SCRATCH "/log", O_RDONLY | O_CLOEXEC)) >= 0);
    worker.positions = json_object();
    json_object_set_new(worker.positions, name, json_string(text));
    if (!weir_logfile_recall(&file, NULL, &file.mark))
        weir_logfile_seek(&file, (off_t)strlen(text));
    for (int turn = 0; turn < 3; turn++)
        CHECK(weir_logfile_read(&file, true) >= 0);
    CHECK(file.mark.offset == (off_t)input.size);
    weir_logfile_save(&file, NULL);
    CHECK(weir_logfile_recall(&file, NULL, &again));
    CHECK(again.offset == file.mark.offset && again.skipping == file.mark.skipping &&
          again.head_size == file.mark.head_size && again.head_hash == file.mark.head_hash);
    json_decref(worker.positions);
    close(file.fd);
}
