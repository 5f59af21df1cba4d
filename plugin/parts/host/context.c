// SPDX-License-Identifier: GPL-2.0-only
#include "parts/host/context.h"

#include "core/text.h"
#include "parts/host/facts.h"

#include <arpa/inet.h>
#include <pwd.h>
#include <string.h>
#include <time.h>

#define CONTAINER_DIGITS 64
#define LXC "lxc.payload."

static json_t *text_of(const char *text, size_t room)
{
    return weir_json_bytes(text, strnlen(text, room));
}

json_t *weir_host_describe_key(const struct weir_host_key *key)
{
    return json_pack("{so so? so?}", "executable", text_of(key->path, sizeof(key->path)),
                     "interpreter",
                     *key->interpreter ? text_of(key->interpreter, sizeof(key->interpreter)) : NULL,
                     "image", key->image ? json_sprintf("%016llx", key->image) : NULL);
}

json_t *weir_host_user_name(uid_t uid)
{
    const struct passwd *user = getpwuid(uid);

    return user ? text_of(user->pw_name, SIZE_MAX >> 1) : json_sprintf("%u", uid);
}

json_t *weir_host_describe_time(time_t time)
{
    struct tm parts;
    char text[48];

    return gmtime_r(&time, &parts) && strftime(text, sizeof(text), "%FT%T+0000", &parts)
               ? json_string(text)
               : json_null();
}

/* One string, as some readers sort the values of a list. */
static json_t *describe_arguments(const struct weir_host_event *event)
{
    size_t length = WEIR_MIN(event->arguments_size, WEIR_HOST_ARGUMENTS - 1);
    char text[WEIR_HOST_ARGUMENTS + sizeof("...")];

    for (size_t i = 0; i < length; i++)
        text[i] = (char)(event->arguments[i] ? event->arguments[i] : ' ');
    while (length && text[length - 1] == ' ')
        length--;
    if (event->arguments_size >= WEIR_HOST_ARGUMENTS)
        length += sprintf(text + length, "...");
    return length ? weir_json_bytes(text, length) : NULL;
}

static json_t *describe_parents(const struct weir_host_event *event)
{
    char text[WEIR_HOST_PARENTS * (WEIR_HOST_NAME + 16)], *end = text;

    for (size_t i = 0; i < WEIR_HOST_PARENTS && event->parents[i].pid; i++)
        end += sprintf(end, "%s%.15s[%u]", i ? " < " : "", event->parents[i].comm,
                       event->parents[i].pid);
    return end > text ? weir_json_bytes(text, end - text) : NULL;
}

static bool ends_in(const char *name, const char *end)
{
    return strlen(name) > strlen(end) && !strcmp(name + strlen(name) - strlen(end), end);
}

/* Docker, Podman, containerd and CRI-O put the id in a cgroup's name, and LXC the container's. */
static json_t *container_in(const char *name)
{
    if (!strncmp(name, LXC, strlen(LXC)))
        return weir_json_text(name + strlen(LXC));
    for (size_t digits; *name; name += WEIR_MAX(digits, 1)) {
        digits = strspn(name, "0123456789abcdef");
        if (digits == CONTAINER_DIGITS)
            return json_stringn(name, digits);
    }
    return NULL;
}

/* The innermost unit and container are the ones that are named. */
static void add_cgroup(json_t *fields, const struct weir_host_event *event)
{
    size_t length = strnlen(event->cgroup, sizeof(event->cgroup));
    char path[sizeof(event->cgroup) + 1];

    length -= length > 1 && event->cgroup[length - 1] == '/';
    json_object_set_new(fields, "cgroup", weir_json_bytes(event->cgroup, length));
    snprintf(path, sizeof(path), "%.*s", (int)length, event->cgroup);
    for (char *rest = path, *name; (name = strsep(&rest, "/"));) {
        if (ends_in(name, ".service") || ends_in(name, ".scope"))
            json_object_set_new(fields, "unit", weir_json_text(name));
        json_object_set_new(fields, "container", container_in(name));
    }
}

json_t *weir_host_describe_process(const struct weir_host_event *event)
{
    json_t *fields =
        json_pack("{si si sI so so so* so*}", "pid", event->pid, "tid", event->tid, "uid",
                  (json_int_t)event->uid, "user", weir_host_user_name(event->uid), "comm",
                  text_of(event->comm, sizeof(event->comm)), "arguments", describe_arguments(event),
                  "parents", describe_parents(event));

    add_cgroup(fields, event);
    return fields;
}

static json_t *describe_address(const struct weir_host_event *event)
{
    char text[INET6_ADDRSTRLEN];
    struct in6_addr address;

    memcpy(&address, event->address, sizeof(address));
    if (IN6_IS_ADDR_V4MAPPED(&address))
        return json_sprintf("%s:%u", inet_ntop(AF_INET, &event->address[3], text, sizeof(text)),
                            event->port);
    return json_sprintf("[%s]:%u", inet_ntop(AF_INET6, &address, text, sizeof(text)), event->port);
}

json_t *weir_host_describe_act(const struct weir_host_event *event)
{
    const struct weir_host_fact *fact = &event->fact;
    bool port = fact->kind == WEIR_HOST_CONNECTS || fact->kind == WEIR_HOST_LISTENS;

    return json_pack("{ss so so}", "kind", weir_host_fact_kind_name(fact->kind), "fact",
                     weir_host_fact_words(fact), port ? "address" : "path",
                     port ? describe_address(event) : text_of(event->path, sizeof(event->path)));
}
