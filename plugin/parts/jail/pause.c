// SPDX-License-Identifier: GPL-2.0-only
#include "parts/jail/pause.h"

#include "core/text.h"
#include "parts/jail/nodes.h"
#include "parts/jail/sources.h"

#include <inttypes.h>
#include <string.h>

/* Stored among the positions, as if of a source by this name. */
#define RUNNING "running"
#define MARK_SIZE 32

static const char *mark_of(const struct weir_jail *jail, char mark[MARK_SIZE])
{
    json_auto_t *sources = json_array();

    for (size_t i = 0; weir_source_kinds[i]; i++) {
        const struct weir_node *value = weir_source_named(jail->node, weir_source_kinds[i]);

        if (value)
            json_array_append_new(sources, weir_node_pack(value, false));
    }

    WEIR_FREE char *text = json_dumps(sources, JSON_COMPACT);

    snprintf(mark, MARK_SIZE, "1 %" PRIu64, text ? weir_hash(text, strlen(text)) : 0);
    return mark;
}

json_t *weir_pause_times(const struct weir_jails_state *state)
{
    const json_t *running = json_object_get(state->positions, RUNNING);
    json_t *times = json_array();
    char mark[MARK_SIZE];

    for (size_t i = 0; i < state->jails.count; i++) {
        const struct weir_jail *jail = &state->jails.items[i];
        const char *stored = json_string_value(json_object_get(running, jail->name));
        bool ran = stored && !strcmp(stored, mark_of(jail, mark));

        json_array_append_new(times, json_integer(ran ? state->log.touched_at : 0));
    }
    return times;
}

void weir_pause_end(struct weir_jails_state *state)
{
    json_auto_t *earlier = json_copy(json_object_get(state->positions, RUNNING));
    char mark[MARK_SIZE];
    const char *name;
    json_t *value;

    json_object_foreach (earlier, name, value)
        weir_jails_state_position(state, RUNNING, name, NULL);
    for (size_t i = 0; i < state->jails.count; i++) {
        const struct weir_jail *jail = &state->jails.items[i];

        weir_jails_state_position(state, RUNNING, jail->name, mark_of(jail, mark));
    }
    weir_jails_state_commit(state);
}
