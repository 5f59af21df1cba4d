// SPDX-License-Identifier: GPL-2.0-only
/* Suricata's alerts as a source: subscribes to each plugin in run-dir, and counts a failure for
 * the outside address of each alert that a jail has chosen. */
#include "parts/jail/sources/suricata.h"
#include "core/feed_format.h"
#include "sources/alert.h"
#include "sources/readers.h"
#include "sources/timer.h"

#include <arpa/inet.h>
#include <string.h>
#include <strings.h>

#define LOOK_EVERY (WEIR_SECOND / 2)
#define TURN 1024

struct plugin {
    struct alert_reader *self;
    char *name;
    sd_event_source *event; /* owns the socket */
    json_t *classes;        /* NULL until it has named them */
};

struct alert_reader {
    const struct weir_alert_settings *settings;
    struct weir_source *source;
    uint64_t *counters;
    sd_event_source *timer;
    WEIR_VECTOR(struct plugin *) plugins;
};

static void count_alert(struct alert_reader *self, const struct weir_alert_choice *choice,
                        const struct weir_rule_alert *alert)
{
    enum weir_alert_counter cause = WEIR_ALERT_COUNT_NO_OUTSIDE_END;
    const char *ip = weir_alert_offender(choice, alert, &cause);
    int family = ip && strchr(ip, ':') ? AF_INET6 : AF_INET;
    struct in6_addr address;
    char reason[256];

    snprintf(reason, sizeof(reason), "Suricata's sid %lld%s%s", alert->sid,
             *alert->message ? ": " : "", alert->message);
    weir_source_count(self->source, choice->jail, WEIR_ALERT_COUNT_CHOSEN);
    if (ip && inet_pton(family, ip, &address) == 1)
        weir_source_fail(self->source, choice->jail, family, &address, reason);
    else
        weir_source_count(self->source, choice->jail, cause);
}

/* Also true while some Suricata has not named its classes, or none runs. */
static bool may_exist(const struct alert_reader *self, const char *class)
{
    for (size_t i = 0; i < self->plugins.count; i++) {
        const json_t *classes = self->plugins.items[i]->classes, *name;
        size_t at;

        if (!classes)
            return true;
        json_array_foreach (classes, at, name) {
            if (json_is_string(name) && !strcasecmp(json_string_value(name), class))
                return true;
        }
    }
    return !self->plugins.count;
}

static void check_classes(struct alert_reader *self)
{
    for (size_t i = 0; i < self->settings->count; i++) {
        const struct weir_node *classes = self->settings->choices[i].classes;

        for (size_t at = 0; at < weir_node_count(classes); at++) {
            const char *class = weir_node_item(classes, at)->value;
            char subject[128];

            snprintf(subject, sizeof(subject), "class %s", class);
            weir_source_problem(self->source, subject,
                                may_exist(self, class)
                                    ? NULL
                                    : "neither Suricata's classification.config nor a rule has it; "
                                      "correct the jail's `classes`");
        }
    }
}

/* Asked again and again, since a rule reload can change them. */
static void ask_for_classes(const struct alert_reader *self)
{
    size_t named = 0;

    for (size_t i = 0; i < self->settings->count; i++)
        named += weir_node_count(self->settings->choices[i].classes);
    for (size_t i = 0; named && i < self->plugins.count; i++)
        send(sd_event_source_get_io_fd(self->plugins.items[i]->event),
             &(char){WEIR_FEED_ASK_CLASSES}, 1, MSG_NOSIGNAL);
}

static void take(struct plugin *plugin, const char *text, size_t size)
{
    struct alert_reader *self = plugin->self;
    json_auto_t *message = json_loadb(text, size, 0, NULL);
    json_t *classes = json_object_get(message, "classes");
    struct weir_rule_alert alert = {.message = "", .client = -1};
    struct weir_alert_end *ends = alert.ends;

    if (json_is_array(classes)) {
        json_decref(plugin->classes);
        plugin->classes = json_incref(classes);
        check_classes(self);
        return;
    }
    if (json_unpack(message, "{s:I, s:I, s:s, s:b, s:b, s:[{s:s, s:b, s:b}, {s:s, s:b, s:b}]}",
                    "sid", &alert.sid, "severity", &alert.severity, "class", &alert.class,
                    "handshake", &alert.handshake, "tunnel", &alert.tunnel, "ends", "ip",
                    &ends[0].ip, "home", &ends[0].home, "target", &ends[0].target, "ip",
                    &ends[1].ip, "home", &ends[1].home, "target", &ends[1].target) < 0 ||
        json_unpack(message, "{s?s, s?s, s?o, s?i}", "action", &alert.action, "message",
                    &alert.message, "metadata", &alert.metadata, "client", &alert.client) < 0) {
        weir_source_problem(self->source, "alerts", "weir.so sends them in an unknown form");
        return;
    }
    weir_source_problem(self->source, "weir.so",
                        alert.client < 0 ? "it is too old to tell an alert's action, metadata, "
                                           "message and direction; restart Suricata"
                                         : NULL);
    self->counters[WEIR_ALERT_COUNT_ALL]++;
    for (size_t i = 0; i < self->settings->count; i++) {
        if (weir_alert_is_chosen(&self->settings->choices[i], &alert))
            count_alert(self, &self->settings->choices[i], &alert);
    }
}

/* False once that Suricata has gone. */
static bool receive(struct plugin *plugin)
{
    char text[WEIR_FEED_CLASSES_MAX];

    for (int i = 0; i < TURN; i++) {
        ssize_t size = recv(sd_event_source_get_io_fd(plugin->event), text, sizeof(text), 0);

        if (size <= 0)
            return size < 0 && errno == EAGAIN;
        take(plugin, text, size);
    }
    return true;
}

static void free_plugin(struct plugin *plugin)
{
    sd_event_source_disable_unref(plugin->event);
    json_decref(plugin->classes);
    free(plugin->name);
    free(plugin);
}

static int on_alerts(sd_event_source *event, int fd, uint32_t events, void *plugin)
{
    struct alert_reader *self = ((struct plugin *)plugin)->self;
    size_t at = 0;

    if (receive(plugin))
        return 0;
    while (self->plugins.items[at] != plugin)
        at++;
    self->plugins.items[at] = self->plugins.items[--self->plugins.count];
    self->counters[WEIR_ALERT_COUNT_CONNECTED] = self->plugins.count;
    free_plugin(plugin);
    return 0;
}

static bool is_known(const struct alert_reader *self, const char *name)
{
    for (size_t i = 0; i < self->plugins.count; i++) {
        if (!strcmp(self->plugins.items[i]->name, name))
            return true;
    }
    return false;
}

static void subscribe(void *context, const char *name, int passed)
{
    WEIR_CLOSE int fd = passed;
    struct alert_reader *self = context;
    struct plugin *plugin = is_known(self, name) ? NULL : calloc(1, sizeof(*plugin));

    if (!plugin)
        return;
    plugin->self = self;
    plugin->name = strdup(name);
    if (!plugin->name || send(fd, &(char){WEIR_FEED_SUBSCRIBE}, 1, MSG_NOSIGNAL) < 0 ||
        sd_event_add_io(sd_event_source_get_event(self->timer), &plugin->event, fd, EPOLLIN,
                        on_alerts, plugin) < 0 ||
        !WEIR_PUSH(self->plugins, plugin)) {
        free_plugin(plugin);
        return;
    }
    weir_take_fd(&fd);
    sd_event_source_set_io_fd_own(plugin->event, true);
}

static int look(sd_event_source *timer, uint64_t now, void *state)
{
    struct alert_reader *self = state;
    struct weir_error error;
    int result = weir_source_open(self->source, 0, subscribe, self, &error);

    weir_source_problem(self->source, "run-dir", result < 0 ? error.text : NULL);
    self->counters[WEIR_ALERT_COUNT_CONNECTED] = self->plugins.count;
    ask_for_classes(self);
    weir_timer_within(timer, LOOK_EVERY);
    return 0;
}

static int start(void *state, const void *settings, struct weir_source *source, sd_event *loop,
                 struct weir_error *error)
{
    struct alert_reader *self = state;
    int result = weir_timer_add(loop, &self->timer, LOOK_EVERY, look, self);

    if (result < 0)
        return weir_fail(error, -result, "event loop: %s", strerror(-result));
    self->settings = settings;
    self->source = source;
    self->counters = weir_source_counters(source);
    look(self->timer, 0, self);
    return 0;
}

static void drain(void *state)
{
    struct alert_reader *self = state;

    for (size_t i = 0; i < self->plugins.count; i++)
        receive(self->plugins.items[i]);
}

static void release(void *state)
{
    struct alert_reader *self = state;

    for (size_t i = 0; i < self->plugins.count; i++)
        free_plugin(self->plugins.items[i]);
    sd_event_source_disable_unref(self->timer);
    free((void *)self->plugins.items);
}

const struct weir_source_reader weir_suricata_reader = {
    .kind = &weir_suricata_source,
    .size = sizeof(struct alert_reader),
    .start = start,
    .drain = drain,
    .release = release,
};
