// SPDX-License-Identifier: GPL-2.0-only
#include "parts/jail/sources.h"

#include "core/text.h"

const struct weir_node *weir_source_named(const struct weir_node *jail,
                                          const struct weir_source_kind *kind)
{
    const struct weir_node *value = weir_node_get(jail, kind->key);
    bool on = true;

    if (value && value->value && weir_parse_bool(value->value, &on) && !on)
        return NULL;
    return value && value->kind != WEIR_NODE_EMPTY ? value : NULL;
}

int weir_sources_configure(struct weir_sources *sources, const struct weir_jails *jails,
                           const char *run_dir, struct weir_error *error)
{
    struct weir_subscriber subscribers[WEIR_MAX_JAILS];
    int result = 0;

    *sources = (struct weir_sources){0};
    for (size_t kind = 0; result >= 0 && weir_source_kinds[kind]; kind++) {
        struct weir_source_setup setup = {subscribers, 0, jails->log, run_dir};

        for (unsigned i = 0; i < jails->count; i++) {
            const struct weir_jail *jail = &jails->items[i];
            const struct weir_node *value = weir_source_named(jail->node, weir_source_kinds[kind]);

            if (value)
                subscribers[setup.count++] = (struct weir_subscriber){i, jail->name, value};
        }
        sources->used[kind] = setup.count;
        if (setup.count)
            result = weir_source_kinds[kind]->configure(&sources->selves[kind], &setup, error);
    }
    return WEIR_MIN(result, 0);
}

void weir_sources_release(struct weir_sources *sources)
{
    for (size_t kind = 0; weir_source_kinds[kind]; kind++) {
        if (sources->selves[kind])
            weir_source_kinds[kind]->release(sources->selves[kind]);
    }
    *sources = (struct weir_sources){0};
}
