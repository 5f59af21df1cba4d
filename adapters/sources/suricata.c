// SPDX-License-Identifier: GPL-2.0-only
/* Suricata's alerts as a source: subscribes to each plugin in run-dir, and fails the outside end
 * of the alerts that a jail has chosen. */
#include "core/feed_format.h"
#include "core/rundir.h"
#include "sources/kinds.h"
#include "sources/suricata_choice.h"
#include "sources/timer.h"

#include <arpa/inet.h>
#include <string.h>
#include <strings.h>

#define LOOK_EVERY (WEIR_SECOND / 2)
#define TURN 1024

enum counter {
    SURICATAS,
    ALERTS,
    CHOSEN,
    NO_OUTSIDE_END,
    NO_HANDSHAKE,
    TUNNELLED
};

struct plugin {
    struct self *self;
    char *name;
    sd_event_source *event; /* owns the socket */
    json_t *classes;        /* NULL until it has named them */
};

struct self {
    char *run_dir;
    WEIR_VECTOR(struct weir_alert_choice) choices;
    struct weir_source *source;
    uint64_t *counters;
    sd_event_source *timer;
    WEIR_VECTOR(struct plugin *) plugins;
};

struct end {
    const char *ip;
    int home, target;
};

struct alert {
    json_int_t sid, severity;
    const char *class;
    int handshake, tunnel;
    struct end ends[2];
};

static int configure(void **state, const struct weir_source_setup *setup, struct weir_error *error)
{
    struct self *self = *state = calloc(1, sizeof(*self));
    int result = 0;

    if (!self || !(self->run_dir = strdup(setup->run_dir)) ||
        !WEIR_RESERVE(self->choices, setup->count))
        return weir_fail(error, ENOMEM, "out of memory");
    for (size_t i = 0; !result && i < setup->count; i++)
        result =
            weir_alert_choice_read(&self->choices.items[self->choices.count++],
                                   setup->subscribers[i].jail, setup->subscribers[i].value, error);
    return result;
}

/* NULL unless just one end is outside HOME_NET, and the rule does not call that one the victim. */
static const struct end *offender(const struct alert *alert)
{
    const struct end *outside = &alert->ends[alert->ends[0].home != 0];

    return alert->ends[0].home != alert->ends[1].home && !outside->target ? outside : NULL;
}

static void count_alert(struct self *self, const struct weir_alert_choice *choice,
                        const struct alert *alert)
{
    const struct end *end = offender(alert);
    int family = end && strchr(end->ip, ':') ? AF_INET6 : AF_INET;
    struct in6_addr address;
    char reason[64];

    snprintf(reason, sizeof(reason), "Suricata's sid %lld", alert->sid);
    self->counters[CHOSEN]++;
    if (!end || inet_pton(family, end->ip, &address) != 1)
        self->counters[NO_OUTSIDE_END]++;
    else if (alert->tunnel && !choice->tunnels)
        self->counters[TUNNELLED]++;
    else if (choice->handshake && !alert->handshake)
        self->counters[NO_HANDSHAKE]++;
    else
        weir_source_fail(self->source, choice->jail, family, &address, reason);
}

/* Also true while some Suricata has not named its classes, or none runs. */
static bool may_exist(const struct self *self, const char *class)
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

static void check_classes(struct self *self)
{
    for (size_t i = 0; i < self->choices.count; i++) {
        const struct weir_node *classes = self->choices.items[i].classes;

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
static void ask_for_classes(const struct self *self)
{
    size_t named = 0;

    for (size_t i = 0; i < self->choices.count; i++)
        named += weir_node_count(self->choices.items[i].classes);
    for (size_t i = 0; named && i < self->plugins.count; i++)
        send(sd_event_source_get_io_fd(self->plugins.items[i]->event),
             &(char){WEIR_FEED_ASK_CLASSES}, 1, MSG_NOSIGNAL);
}

static void take(struct plugin *plugin, const char *text, size_t size)
{
    struct self *self = plugin->self;
    json_auto_t *message = json_loadb(text, size, 0, NULL);
    json_t *classes = json_object_get(message, "classes");
    struct alert alert;
    struct end *ends = alert.ends;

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
                    &ends[1].ip, "home", &ends[1].home, "target", &ends[1].target) < 0) {
        weir_source_problem(self->source, "alerts", "weir.so sends them in an unknown form");
        return;
    }
    self->counters[ALERTS]++;
    for (size_t i = 0; i < self->choices.count; i++) {
        if (weir_alert_is_chosen(&self->choices.items[i], alert.sid, alert.class, alert.severity))
            count_alert(self, &self->choices.items[i], &alert);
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
    struct self *self = ((struct plugin *)plugin)->self;
    size_t at = 0;

    if (receive(plugin))
        return 0;
    while (self->plugins.items[at] != plugin)
        at++;
    self->plugins.items[at] = self->plugins.items[--self->plugins.count];
    self->counters[SURICATAS] = self->plugins.count;
    free_plugin(plugin);
    return 0;
}

static bool is_known(const struct self *self, const char *name)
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
    struct self *self = context;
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

static int pass_socket(const struct sockaddr_un *address, void *reply, struct weir_error *error)
{
    int fd = weir_rundir_open(address, SOCK_SEQPACKET | SOCK_NONBLOCK);

    if (fd >= 0)
        weir_fd_reply_add(reply, address->sun_path, fd);
    return 0;
}

/* Connects to each plugin. The worker closes the connections that it already has. */
static int open_all(void *state, uint64_t request, struct weir_fd_reply *reply,
                    struct weir_error *error)
{
    const struct self *self = state;

    return weir_rundir_each(self->run_dir, "*" WEIR_FEED_SUFFIX, pass_socket, reply, error);
}

static int look(sd_event_source *timer, uint64_t now, void *state)
{
    struct self *self = state;
    struct weir_error error;
    int result = weir_source_open(self->source, 0, subscribe, self, &error);

    weir_source_problem(self->source, "run-dir", result < 0 ? error.text : NULL);
    self->counters[SURICATAS] = self->plugins.count;
    ask_for_classes(self);
    weir_timer_within(timer, LOOK_EVERY);
    return 0;
}

static int start(void *state, struct weir_source *source, sd_event *loop, struct weir_error *error)
{
    struct self *self = state;
    int result = weir_timer_add(loop, &self->timer, LOOK_EVERY, look, self);

    if (result < 0)
        return weir_fail(error, -result, "event loop: %s", strerror(-result));
    self->source = source;
    self->counters = weir_source_counters(source);
    look(self->timer, 0, self);
    return 0;
}

static void drain(void *state)
{
    struct self *self = state;

    for (size_t i = 0; i < self->plugins.count; i++)
        receive(self->plugins.items[i]);
}

static void release(void *state)
{
    struct self *self = state;

    for (size_t i = 0; i < self->plugins.count; i++)
        free_plugin(self->plugins.items[i]);
    for (size_t i = 0; i < self->choices.count; i++)
        weir_alert_choice_free(&self->choices.items[i]);
    sd_event_source_disable_unref(self->timer);
    free((void *)self->plugins.items);
    free(self->choices.items);
    free(self->run_dir);
    free(self);
}

const struct weir_source_kind weir_suricata_source = {
    .key = "suricata",
    .counters = (const char *const[]){[SURICATAS] = "connected",
                                      [ALERTS] = "alerts",
                                      [CHOSEN] = "chosen",
                                      [NO_OUTSIDE_END] = "no_outside_end",
                                      [NO_HANDSHAKE] = "no_handshake",
                                      [TUNNELLED] = "tunnelled",
                                      NULL},
    .gives_failures = true,
    .configure = configure,
    .open = open_all,
    .start = start,
    .drain = drain,
    .release = release,
};
