// SPDX-License-Identifier: GPL-2.0-only
#include "parts/jail/sources.h"

#include "core/text.h"
#include "parts/jail/sources/banned_by.h"
#include "parts/jail/sources/files.h"
#include "parts/jail/sources/journal.h"
#include "parts/jail/sources/suricata.h"
#include "parts/jail/sources/syslog.h"
#include "parts/jail/sources/weirlog.h"

/* Files start before the journal, which may be their fallback. */
const struct weir_source_kind *const weir_source_kinds[] = {
    &weir_files_source,
    &weir_journal_source,
    &weir_syslog_source,
    &weir_weirlog_source,
    &weir_suricata_source,
    &weir_banned_by_source,
    NULL,
};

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
        if (!setup.count || !weir_source_kinds[kind]->configure)
            continue;
        if (!(sources->selves[kind] = calloc(1, weir_source_kinds[kind]->size)))
            return weir_fail(error, ENOMEM, "out of memory");
        sources->used[kind] = weir_source_kinds[kind];
        result = sources->used[kind]->configure(sources->selves[kind], &setup, error);
    }
    return WEIR_MIN(result, 0);
}

void weir_sources_release(struct weir_sources *sources)
{
    for (size_t kind = 0; weir_source_kinds[kind]; kind++) {
        if (sources->used[kind] && sources->used[kind]->release)
            sources->used[kind]->release(sources->selves[kind]);
        free(sources->selves[kind]);
    }
    *sources = (struct weir_sources){0};
}
