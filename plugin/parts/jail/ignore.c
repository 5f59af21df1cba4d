// SPDX-License-Identifier: GPL-2.0-only
#include "parts/jail/ignore.h"

#include "core/host_names.h"
#include "core/log.h"

#include <string.h>

int weir_ignored_load(struct weir_jails *jails, const char *state_dir, struct weir_error *error)
{
    struct weir_error why;

    for (size_t i = 0; i < jails->count; i++) {
        struct weir_jail *jail = &jails->items[i];
        int result = weir_address_set_fill(&jail->ignored, &jail->ignoreip, state_dir, &why);

        if (!result && state_dir && json_object_size(jail->ignored.names)) {
            if (weir_resolve_names(state_dir, jail->ignored.names, true, &why) < 0)
                weir_log(WEIR_LOG_WARNING, "%s", why.text);
            result = weir_address_set_fill(&jail->ignored, &jail->ignoreip, state_dir, &why);
        }
        if (result < 0)
            return weir_node_fail(weir_node_get(jail->node, "ignoreip"), error,
                                  "cannot be read: %s", why.text);
    }
    return 0;
}

struct lifting {
    const struct weir_jail *jail;
    struct weir_prefixes found;
};

/* A wider ban that was made by hand stays, but not an IPv6 network that stands for one host. */
static int pick(const struct weir_ban *ban, void *data)
{
    struct lifting *lifting = data;
    const struct weir_prefix_set *ignored = &lifting->jail->ignored.prefixes;
    bool widened =
        !weir_prefix_is_ipv4(&ban->prefix) && ban->prefix.length == lifting->jail->ipv6_prefix;

    if (!weir_prefix_set_covering(ignored, &ban->prefix) &&
        !(widened && weir_prefix_set_within(ignored, &ban->prefix)))
        return 0;
    return WEIR_PUSH(lifting->found, ban->prefix) ? 0 : -ENOMEM;
}

static bool lift(const struct weir_jail *jail, struct weir_bans *bans)
{
    const struct weir_ban_filter own = {.jail = jail->name, .origin = "", .exact_jail = true};
    struct lifting lifting = {.jail = jail};
    struct weir_error ignored;
    int result = weir_bans_list(bans, &own, pick, &lifting, &ignored);
    WEIR_FREE struct weir_ban_filter *filters = calloc(lifting.found.count + 1, sizeof(*filters));

    for (size_t i = 0; filters && i < lifting.found.count; i++) {
        filters[i] = own;
        filters[i].prefix = &lifting.found.items[i];
    }
    if (result >= 0)
        result = filters ? weir_bans_remove(bans, filters, lifting.found.count, NULL, &ignored)
                         : -ENOMEM;
    if (result > 0)
        weir_log(WEIR_LOG_NOTICE, "jail %s lifted %d bans of addresses in its ignoreip", jail->name,
                 result);
    free(lifting.found.items);
    return result >= 0;
}

static uint64_t hash_of(const struct weir_prefixes *list)
{
    return weir_hash(list->items, list->count * sizeof(*list->items));
}

void weir_ignored_follow(struct weir_jails *jails, const char *state_dir, struct weir_bans *bans)
{
    for (size_t i = 0; i < jails->count; i++) {
        struct weir_jail *jail = &jails->items[i];
        const struct weir_prefixes *ignored = &jail->ignored.prefixes.list;
        struct weir_error error;

        if (weir_address_set_is_stale(&jail->ignored, &jail->ignoreip, state_dir)) {
            uint64_t before = hash_of(ignored);

            if (weir_address_set_fill(&jail->ignored, &jail->ignoreip, state_dir, &error) < 0)
                weir_log(WEIR_LOG_WARNING, "jail %s keeps its ignoreip as it was: %s", jail->name,
                         error.text);
            jail->lifted &= before == hash_of(ignored);
        }
        if (!jail->lifted && ignored->count && bans && !jail->dry_run)
            jail->lifted = lift(jail, bans);
    }
}
