// SPDX-License-Identifier: GPL-2.0-only
/* Reads the libweirlog channel in run-dir. */
#include "libweirlog/weirlog.h"
#include "libweirlog/listener.h"
#include "parts/jail/sources/weirlog.h"
#include "sources/batch.h"
#include "sources/readers.h"
#include "sources/timer.h"

#include <string.h>

#define DRAIN_TURNS 64

#define COUNTERS (WEIRLOG_MALFORMED + 1)

struct channel {
    struct weirlog_reader *reader;
    struct weir_batch *batch;
    sd_event_source *input, *more;
    uint64_t *counters, earlier[COUNTERS];
};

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

static int start(void *self, const void *settings, struct weir_source *source, sd_event *loop,
                 struct weir_error *error)
{
    const struct weir_channel_settings *configured = settings;
    struct channel *channel = self;
    struct weirlog_listener listener = {.fd = weir_source_open_one(source, 0, error),
                                        .directory_fd = -1};
    int result;

    if (listener.fd < 0)
        return listener.fd;
    channel->counters = weir_source_counters(source);
    channel->counters[WEIRLOG_WRITERS] = 0;
    memcpy(channel->earlier, channel->counters, sizeof(channel->earlier));
    result = weirlog_reader_adopt(&channel->reader, &listener, configured->writers);
    if (result >= 0 && !(channel->batch = weir_batch_new(source, &configured->jails)))
        result = -ENOMEM;
    if (result >= 0)
        result = sd_event_add_io(loop, &channel->input, weirlog_reader_fd(channel->reader), EPOLLIN,
                                 on_input, channel);
    if (result >= 0)
        result = weir_timer_add(loop, &channel->more, 0, on_more, channel);
    if (result < 0)
        return weir_fail(error, -result, "cannot read %s: %s", configured->address.sun_path,
                         strerror(-result));
    return 0;
}

/* Reads what writers that have exited left behind. The others resend what has no ack. */
static void drain(void *self)
{
    for (int turn = 0; turn < DRAIN_TURNS && take_turn(self);)
        turn++;
}

static void release(void *self)
{
    struct channel *channel = self;

    sd_event_source_disable_unref(channel->input);
    sd_event_source_disable_unref(channel->more);
    weirlog_reader_close(channel->reader);
    weir_batch_free(channel->batch);
}

const struct weir_source_reader weir_weirlog_reader = {
    .kind = &weir_weirlog_source,
    .size = sizeof(struct channel),
    .start = start,
    .drain = drain,
    .release = release,
};
