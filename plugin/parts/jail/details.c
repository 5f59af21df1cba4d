// SPDX-License-Identifier: GPL-2.0-only
#include "parts/jail/details.h"

#include "core/text.h"
#include "parts/jail/status.h"

#include <string.h>

struct failing {
    const struct weir_offender *offender;
    uint32_t failures, last;
};

static struct failing failing_of(const struct weir_offender *offender, uint32_t findtime,
                                 uint32_t now)
{
    struct failing failing = {.offender = offender};

    /* As in the counter, failures from the time of a ban that has expired do not count. */
    if (offender->prefix.length == WEIR_NAME_LENGTH ||
        (offender->times[0] < offender->banned_until && offender->banned_until <= now))
        return failing;
    for (size_t i = 0; i < WEIR_TIME_SLOTS && offender->counts[i]; i++) {
        if ((uint64_t)offender->times[i] + findtime > now)
            failing.failures += offender->counts[i];
        failing.last = offender->times[i];
    }
    return failing;
}

static int most_first(const void *left, const void *right)
{
    const struct failing *one = left, *other = right;

    if (one->failures != other->failures)
        return one->failures > other->failures ? -1 : 1;
    return memcmp(&one->offender->prefix, &other->offender->prefix, sizeof(struct weir_prefix));
}

static size_t keep_top(struct failing *list, size_t count, size_t top)
{
    qsort(list, count, sizeof(*list), most_first);
    return WEIR_MIN(count, top);
}

/* It sorts a few at a time, since the jails wait meanwhile and there may be millions. */
static void add_failing(json_t *described, const struct weir_offenders *offenders, size_t top)
{
    size_t room = 2 * top + 1, count = 0, total = 0;
    WEIR_FREE struct failing *list = calloc(room, sizeof(*list));
    uint32_t now = weir_seconds(weir_unix_ms());
    json_t *addresses = json_array();
    char text[WEIR_PREFIX_SIZE];

    for (size_t i = 0; list && i < offenders->count; i++) {
        list[count] = failing_of(&offenders->items[i], offenders->findtime, now);
        total += !!list[count].failures;
        count += !!list[count].failures;
        if (count == room)
            count = keep_top(list, count, top);
    }
    count = list ? keep_top(list, count, top) : 0;
    for (size_t i = 0; i < count; i++)
        json_array_append_new(
            addresses, json_pack("{s:s, s:I, s:I}", "address",
                                 weir_prefix_text(&list[i].offender->prefix, text), "failures",
                                 (json_int_t)list[i].failures, "last", (json_int_t)list[i].last));
    json_object_set_new(described, "failing", json_integer((json_int_t)total));
    json_object_set_new(described, "addresses", addresses);
}

static bool mentions(const struct weir_node *node, const char *text)
{
    for (size_t i = 0; i < node->children.count; i++) {
        if (mentions(node->children.items[i], text))
            return true;
    }
    return node->value && !strcmp(node->value, text);
}

/* A kind's problems are shared. One that is about a value which only others name is left out. */
static json_t *own_problems(const struct weir_jails *jails, const struct weir_jail *jail,
                            const struct weir_source_kind *kind, json_t *shared)
{
    json_t *problems = json_object(), *problem;
    const char *subject;

    json_object_foreach (shared, subject, problem) {
        bool named = false;

        for (size_t i = 0; !named && i < jails->count; i++) {
            const struct weir_node *value = weir_source_named(jails->items[i].node, kind);

            named = value && mentions(value, subject);
        }
        if (!named || mentions(weir_source_named(jail->node, kind), subject))
            json_object_set(problems, subject, problem);
    }
    return problems;
}

/* The worker's counters may hold anything. */
static void add_own_counters(json_t *source, const struct weir_source_kind *kind,
                             const json_t *shared, const uint64_t *earlier, const uint64_t *live)
{
    json_t *counters = json_object(), *remarks = json_array();

    for (size_t i = 0; kind->counters[i]; i++) {
        size_t at = WEIR_COUNT_OF_SOURCE + i;
        json_int_t value = i < kind->first_own_counter
                               ? json_integer_value(json_object_get(shared, kind->counters[i]))
                               : (json_int_t)((earlier[at] + live[at]) & INT64_MAX);

        json_object_set_new(counters, kind->counters[i], json_integer(value));
        if (value && kind->remarks[i])
            json_array_append_new(remarks, json_sprintf("%lld %s", value, kind->remarks[i]));
    }
    json_object_update_new(source,
                           json_pack("{s:o, s:o}", "counters", counters, "remarks", remarks));
}

static json_t *describe_sources(const struct weir_jails *jails, const struct weir_jail_state *state,
                                const uint64_t *live, const json_t *status)
{
    const struct weir_jail *jail = state->settings;
    json_t *sources = json_object();

    for (size_t i = 0; weir_source_kinds[i]; i++) {
        const struct weir_source_kind *kind = weir_source_kinds[i];
        const struct weir_node *value = weir_source_named(jail->node, kind);
        json_t *shared = json_object_get(json_object_get(status, "sources"), kind->key);

        if (!value)
            continue;

        json_t *source =
            json_pack("{s:o, s:o}", "setting", weir_node_json(value), "problems",
                      own_problems(jails, jail, kind, json_object_get(shared, "problems")));

        if (kind->first_own_counter)
            add_own_counters(source, kind, shared, state->counters, live);
        json_object_set_new(sources, kind->key, source);
    }
    return sources;
}

static json_t *describe(const struct weir_jails *jails, const struct weir_jail_state *state,
                        const uint64_t *live, const json_t *status, size_t top)
{
    const struct weir_jail *jail = state->settings;
    json_t *described = json_pack(
        "{s:s, s:O, s:O*, s:O*, s:I, s:I, s:o, s:o}", "jail", jail->name, "active",
        json_object_get(status, "active"), "reason", json_object_get(status, "reason"),
        "reason_code", json_object_get(status, "reason_code"), "maxretry",
        (json_int_t)jail->maxretry, "findtime", (json_int_t)jail->findtime / 1000, "bantime",
        jail->bantime == WEIR_FOREVER ? json_null() : json_integer(jail->bantime / 1000), "sources",
        describe_sources(jails, state, live, status));

    json_object_update(described, json_object_get(json_object_get(status, "jails"), jail->name));
    add_failing(described, &state->offenders, top);
    return described;
}

json_t *weir_jails_details(const struct weir_supervisor *supervisor, const json_t *request,
                           struct weir_error *error)
{
    const struct weir_jails_state *state = &supervisor->counter->state;
    const char *name = json_string_value(json_object_get(request, "jail"));
    size_t top = json_integer_value(json_object_get(request, "top"));
    json_auto_t *status = weir_jails_status(supervisor), *jails = json_array();
    char names[sizeof(error->text)] = "";

    for (size_t i = 0; i < state->jails.count; i++) {
        const struct weir_jail_state *jail = &state->items[i];

        snprintf(names + strlen(names), sizeof(names) - strlen(names), "%s%s", i ? ", " : "",
                 jail->settings->name);
        if (!name || weir_key_is(name, jail->settings->name))
            json_array_append_new(jails, describe(&state->jails, jail,
                                                  supervisor->child.counters->jails[i], status,
                                                  WEIR_MIN(top, jail->offenders.count)));
    }
    if (json_array_size(jails))
        return json_incref(jails);
    (void)weir_fail(error, ENOENT, "no jail named \"%.80s\" runs; these do: %s", name, names);
    return NULL;
}
