// SPDX-License-Identifier: GPL-2.0-only
/* The daemon as a reader of the libweirlog channel in run-dir. */
#include "libweirlog/weirlog.h"
#include "core/aside.h"
#include "core/rundir.h"
#include "core/tree.h"
#include "libweirlog/listener.h"
#include "sources/batch.h"
#include "sources/kinds.h"
#include "sources/shared.h"
#include "sources/sockets.h"
#include "sources/timer.h"

#include <fcntl.h>

#define DRAIN_TURNS 64

static const char *const counter_names[] = {"received", "lost",      "writers",
                                            "refused",  "malformed", NULL};
#define COUNTERS (WEIR_COUNT(counter_names) - 1)

struct channel {
    struct sockaddr_un folder, address;
    gid_t writers, readers;
    struct weir_jail_set jails;

    struct weirlog_reader *reader;
    struct weir_batch *batch;
    sd_event_source *input, *more;
    uint64_t *counters, earlier[COUNTERS];
};

static int configure(void **self, const struct weir_source_setup *setup, struct weir_error *error)
{
    struct channel *channel = *self = calloc(1, sizeof(*channel));
    bool wanted;

    if (!channel)
        return weir_fail(error, ENOMEM, "out of memory");
    for (size_t i = 0; i < setup->count; i++) {
        if (weir_field_bool(setup->subscribers[i].value, NULL, &wanted, error) < 0)
            return -EINVAL;
        weir_jail_set_add(&channel->jails, setup->subscribers[i].jail);
    }
    if (weir_shared_group(weir_node_get(setup->shared, "writers"), &channel->writers, error) < 0 ||
        weir_shared_group(weir_node_get(setup->shared, "readers"), &channel->readers, error) < 0 ||
        weir_rundir_place(&channel->folder, setup->run_dir, WEIR_CHANNEL_FOLDER, error) < 0)
        return -EINVAL;
    return weir_rundir_place(&channel->address, setup->run_dir,
                             WEIR_CHANNEL_FOLDER "/weir" WEIRLOG_SUFFIX, error);
}

/* A reader may create any name in the folder, and so take the daemon's while none runs. */
static int clear_place(const char *path, struct weir_error *error)
{
    struct stat status;

    if (lstat(path, &status) < 0 || (S_ISSOCK(status.st_mode) && status.st_uid == geteuid()))
        return 0;
    return weir_set_aside(path, "it is not the daemon's socket", NULL, error);
}

static int open_channel(void *self, uint64_t request, struct weir_fd_reply *reply,
                        struct weir_error *error)
{
    const struct channel *channel = self;
    const char *folder = channel->folder.sun_path;
    bool shared = channel->readers != WEIRLOG_NO_GROUP;
    int result;

    if (weir_make_folders(folder, 0755) < 0 || chmod(folder, 0755) < 0 ||
        chown(folder, 0, shared ? channel->readers : 0) < 0)
        return weir_fail_errno(error, "cannot prepare %s", folder);
    result = clear_place(channel->address.sun_path, error);
    if (!result)
        result = weir_fd_reply_add_listener(reply, &channel->address, SOCK_SEQPACKET,
                                            channel->writers, error);
    /* Only now is it open to the readers. Sticky, so that none can remove another's socket. */
    if (shared && chmod(folder, 01775) < 0)
        return weir_fail_errno(error, "cannot prepare %s", folder);
    /* Writers look again when the folder changes, and may have looked too early. */
    utimensat(AT_FDCWD, folder, NULL, 0);
    return result;
}

/* True if there may be more. */
static bool take_turn(struct channel *channel)
{
    const struct weirlog_message *message;
    size_t count = 0;
    int result;

    while ((result = weirlog_read(channel->reader, &message, 0)) > 0) {
        weir_batch_add(channel->batch, (struct weir_text){message->text, message->length});
        if (++count >= WEIR_MESSAGES_A_TURN && !message->more)
            break;
    }
    weir_batch_deliver(channel->batch);
    for (unsigned i = 0; i < COUNTERS; i++)
        channel->counters[i] = channel->earlier[i] + weirlog_reader_count(channel->reader, i);
    return result != 0;
}

static int on_more(sd_event_source *timer, uint64_t time, void *self)
{
    if (take_turn(self))
        weir_timer_within(timer, 0);
    return 0;
}

static int on_input(sd_event_source *input, int fd, uint32_t events, void *self)
{
    const struct channel *channel = self;

    return on_more(channel->more, 0, self);
}

static int start(void *self, struct weir_source *source, sd_event *loop, struct weir_error *error)
{
    struct channel *channel = self;
    struct weirlog_listener listener = {.fd = weir_source_open_one(source, 0, error),
                                        .directory_fd = -1};
    int result;

    if (listener.fd < 0)
        return listener.fd;
    channel->counters = weir_source_counters(source);
    channel->counters[WEIRLOG_WRITERS] = 0;
    memcpy(channel->earlier, channel->counters, sizeof(channel->earlier));
    result = weirlog_reader_adopt(&channel->reader, &listener, channel->writers);
    if (result >= 0 && !(channel->batch = weir_batch_new(source, &channel->jails)))
        result = -ENOMEM;
    if (result >= 0)
        result = sd_event_add_io(loop, &channel->input, weirlog_reader_fd(channel->reader), EPOLLIN,
                                 on_input, channel);
    if (result >= 0)
        result = weir_timer_add(loop, &channel->more, 0, on_more, channel);
    if (result < 0)
        return weir_fail(error, -result, "cannot read %s: %s", channel->address.sun_path,
                         strerror(-result));
    return 0;
}

/* For writers that have ended. The others send again whatever is not confirmed. */
static void drain(void *self)
{
    for (int turn = 0; turn < DRAIN_TURNS && take_turn(self);)
        turn++;
}

static void release(void *self)
{
    struct channel *channel = self;

    if (!channel)
        return;
    sd_event_source_disable_unref(channel->input);
    sd_event_source_disable_unref(channel->more);
    weirlog_reader_close(channel->reader);
    weir_batch_free(channel->batch);
    free(channel);
}

const struct weir_source_kind weir_weirlog_source = {
    .key = "weirlog",
    .shared_keys = (const char *const[]){"writers", "readers", NULL},
    .counters = counter_names,
    .configure = configure,
    .open = open_channel,
    .start = start,
    .drain = drain,
    .release = release,
};
