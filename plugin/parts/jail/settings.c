// SPDX-License-Identifier: GPL-2.0-only
#include "parts/jail/settings.h"

#include "core/text.h"
#include "parts/ban/ban.h"
#include "parts/jail/nodes.h"
#include "parts/jail/presets.h"
#include "parts/jail/sources.h"

#include <stdio.h>
#include <string.h>

#define MINUTE INT64_C(60000)
#define TEN_YEARS (MINUTE * 60 * 24 * 3653)
#define MAX_FIELDS 64
#define SEPARATORS " \t\n,"

static int no_memory(struct weir_error *error)
{
    return weir_fail(error, ENOMEM, "out of memory");
}

static bool parse_factor(const char *text, double *factor)
{
    char *end;

    *factor = strtod(text, &end);
    return !*end && *factor > 0 && *factor <= 1e9;
}

static int read_factor(const struct weir_node *node, const struct weir_field *field, void *value,
                       struct weir_error *error)
{
    if (!node->value || !parse_factor(node->value, value))
        return weir_node_expected(node, error, "a number above 0");
    return 0;
}

/* Joins a text or a list of texts with commas. "all" and "any" leave it NULL. */
static int read_words(const struct weir_node *node, const struct weir_field *field, void *value,
                      struct weir_error *error)
{
    const struct weir_node *list;
    int result = weir_field_texts(node, field, (void *)&list, error);
    char **joined = (char **)value;
    size_t size;

    if (result < 0 || (node->value && (!strcmp(node->value, "all") || !strcmp(node->value, "any"))))
        return result;

    FILE *stream = open_memstream(joined, &size);

    if (!stream)
        return no_memory(error);
    for (size_t i = 0; i < weir_node_count(node); i++)
        fprintf(stream, "%s%s", i ? "," : "", weir_node_item(node, i)->value);
    return fclose(stream) ? no_memory(error) : 0;
}

static int read_multipliers(const struct weir_node *node, const struct weir_field *field,
                            void *value, struct weir_error *error)
{
    struct weir_multipliers *multipliers = value;
    WEIR_FREE char *words = NULL;
    int result = read_words(node, field, (void *)&words, error);
    char *rest = words;

    for (const char *word; !result && (word = strsep(&rest, SEPARATORS));) {
        double factor;

        if (*word && !parse_factor(word, &factor))
            return weir_node_expected(node, error, "numbers above 0, such as [1, 5, 30]");
        if (*word && !WEIR_PUSH(*multipliers, factor))
            return no_memory(error);
    }
    return result;
}

#define JAIL(member) offsetof(struct weir_jail, member)

static const struct weir_field jail_fields[] = {
    {"preset", NULL, 0, 0, 0},
    {"enabled", weir_field_bool, JAIL(enabled), 0, 0},
    {"dry-run", weir_field_bool, JAIL(dry_run), 0, 0},
    {"filter", weir_field_node, JAIL(filter), 0, 0},
    {"maxretry", weir_field_number, JAIL(maxretry), 1, UINT16_MAX},
    {"findtime", weir_field_duration, JAIL(findtime), 1000, TEN_YEARS},
    {"bantime", weir_field_duration, JAIL(bantime), WEIR_FOREVER, 0},
    {"bantime-increment", weir_field_bool, JAIL(growth.increment), 0, 0},
    {"bantime-factor", read_factor, JAIL(growth.factor), 0, 0},
    {"bantime-multipliers", read_multipliers, JAIL(growth.multipliers), 0, 0},
    {"bantime-maxtime", weir_field_duration, JAIL(growth.maxtime), 1000, 0},
    {"bantime-rndtime", weir_field_duration, JAIL(growth.rndtime), 0, TEN_YEARS},
    {"bantime-overalljails", weir_field_bool, JAIL(growth.overalljails), 0, 0},
    {"ignoreip", weir_field_addresses, JAIL(ignoreip), 0, 0},
    {"ignoreself", weir_field_bool, JAIL(ignoreself), 0, 0},
    {"ports", read_words, JAIL(ports), 0, 0},
    {"protocol", read_words, JAIL(protocols), 0, 0},
    {"ipv6-prefix", weir_field_number, JAIL(ipv6_prefix), 32, 128},
    {"max-tracked", weir_field_number, JAIL(max_tracked), 16, 100000000},
};

static const struct weir_field log_fields[] = {
    {"user", weir_field_text, offsetof(struct weir_jails, user), 0, 0},
    {"threads", weir_field_number, offsetof(struct weir_jails, threads), 1, WEIR_MAX_THREADS},
};

/* A table with room for the keys that the kinds of source read. */
struct fields {
    struct weir_field items[MAX_FIELDS];
    size_t count;
};

static void allow(struct fields *fields, const char *key)
{
    if (fields->count < MAX_FIELDS)
        fields->items[fields->count++] = (struct weir_field){.name = key};
}

static int read_log(struct weir_jails *jails, struct weir_error *error)
{
    struct fields fields = {.count = WEIR_COUNT(log_fields)};

    memcpy(fields.items, log_fields, sizeof(log_fields));
    for (size_t i = 0; weir_source_kinds[i]; i++) {
        for (const char *const *key = weir_source_kinds[i]->shared_keys; key && *key; key++)
            allow(&fields, *key);
    }
    jails->log = weir_node_get(jails->tree, "log");
    jails->threads = WEIR_MIN(WEIR_MAX(sysconf(_SC_NPROCESSORS_ONLN), 1), 4);
    return weir_node_read(jails->log, fields.items, fields.count, jails, error);
}

static int check_sources(const struct weir_jail *jail, struct weir_error *error)
{
    char keys[128] = "";
    bool any = false;

    for (size_t i = 0; weir_source_kinds[i]; i++) {
        const struct weir_source_kind *kind = weir_source_kinds[i];
        bool named = weir_source_named(jail->node, kind);

        if (named && !kind->gives_failures && !jail->filter)
            return weir_node_fail(jail->node, error, "reads %s, so it needs a filter or a preset",
                                  kind->key);
        any |= named;
        snprintf(keys + strlen(keys), sizeof(keys) - strlen(keys), "%s%s", i ? ", " : "",
                 kind->key);
    }
    return any ? 0 : weir_node_fail(jail->node, error, "has no source; give it one of %s", keys);
}

/* One term more each time, to name the key that is wrong. */
static int check_terms(const struct weir_jail *jail, struct weir_error *error)
{
    const struct weir_node *wrong = NULL;
    struct weir_error cause;

    if (weir_ban_check_fields(jail->name, NULL, NULL, &cause) < 0)
        wrong = jail->node;
    else if (weir_ban_check_fields(jail->name, NULL, jail->protocols, &cause) < 0)
        wrong = weir_node_get(jail->node, "protocol");
    else if (weir_ban_check_fields(jail->name, jail->ports, jail->protocols, &cause) < 0)
        wrong = weir_node_get(jail->node, "ports");
    return wrong ? weir_node_fail(wrong, error, "cannot ban: %s", cause.text) : 0;
}

static int check_jail(const struct weir_jail *jail, struct weir_error *error)
{
    if (jail->bantime != WEIR_FOREVER && jail->bantime < 1000)
        return weir_node_fail(weir_node_get(jail->node, "bantime"), error, "must be at least 1s");
    return check_terms(jail, error) < 0 ? -EINVAL : check_sources(jail, error);
}

static void free_jail(struct weir_jail *jail)
{
    free(jail->growth.multipliers.items);
    weir_address_list_free(&jail->ignoreip);
    weir_address_set_free(&jail->ignored);
    free(jail->ports);
    free(jail->protocols);
}

/* They are checked even if each jail overrides them. */
static int check_defaults(const struct weir_node *defaults, struct weir_error *error)
{
    struct weir_jail unused = {0};
    const struct weir_node *own = weir_node_get(defaults, "preset");

    own = own ? own : weir_node_get(defaults, "filter");
    for (size_t i = 0; !own && weir_source_kinds[i]; i++)
        own = weir_node_get(defaults, weir_source_kinds[i]->key);
    if (own)
        return weir_node_fail(own, error, "belongs in each jail");

    int result = weir_node_read(defaults, jail_fields, WEIR_COUNT(jail_fields), &unused, error);

    free_jail(&unused);
    return result;
}

static int apply_defaults(struct weir_node *jail, struct weir_error *error)
{
    const struct weir_node *defaults = weir_node_get(jail->parent->parent, "jail-defaults");

    for (size_t i = 0; jail->kind == WEIR_NODE_MAP && i < weir_node_count(defaults); i++) {
        const struct weir_node *pair = weir_node_item(defaults, i);

        if (!weir_node_get(jail, pair->key) && !weir_node_copy(pair, jail))
            return no_memory(error);
    }
    return 0;
}

static int read_jail(struct weir_jail *jail, struct weir_node *node, struct weir_error *error)
{
    struct fields fields = {.count = WEIR_COUNT(jail_fields)};
    int result = weir_preset_apply(node, error);

    *jail = (struct weir_jail){
        .name = node->key,
        .node = node,
        .enabled = true,
        .ignoreself = true,
        .maxretry = 5,
        .findtime = 10 * MINUTE,
        .bantime = 10 * MINUTE,
        .growth.factor = 1,
        .ipv6_prefix = 64,
        .max_tracked = 1000000,
    };
    memcpy(fields.items, jail_fields, sizeof(jail_fields));
    for (size_t i = 0; weir_source_kinds[i]; i++)
        allow(&fields, weir_source_kinds[i]->key);
    if (!result && !(result = apply_defaults(node, error)))
        result = weir_node_read(node, fields.items, fields.count, jail, error);
    return result < 0 || !jail->enabled ? result : check_jail(jail, error);
}

static int add_jail(struct weir_jails *jails, struct weir_node *node, struct weir_error *error)
{
    struct weir_jail jail;
    int result = read_jail(&jail, node, error);

    if (!result && jail.enabled) {
        if (jails->count == WEIR_MAX_JAILS)
            result = weir_node_fail(node, error, "is past the limit of %d jails", WEIR_MAX_JAILS);
        else if (WEIR_PUSH(*jails, jail))
            return 0;
        else
            result = no_memory(error);
    }
    free_jail(&jail);
    return result;
}

/* Leaves out the other parts' settings, so that the worker never sees their secrets. */
static struct weir_node *copy_section(const struct weir_node *section)
{
    static const char *const names[] = {"jails", "jail-defaults", "log"};
    struct weir_node *children[WEIR_COUNT(names)], pruned = *section;

    pruned.children.items = children;
    pruned.children.count = 0;
    for (size_t i = 0; i < WEIR_COUNT(children); i++) {
        const struct weir_node *child = weir_node_get(section, names[i]);

        if (child)
            children[pruned.children.count++] = (struct weir_node *)child;
    }
    return weir_node_copy(&pruned, NULL);
}

int weir_jails_read(struct weir_jails *jails, const struct weir_node *section,
                    struct weir_error *error)
{
    *jails = (struct weir_jails){0};
    if (section && !(jails->tree = copy_section(section)))
        return no_memory(error);

    const struct weir_node *all = weir_node_get(jails->tree, "jails");
    int result = read_log(jails, error);

    if (!result)
        result = check_defaults(weir_node_get(jails->tree, "jail-defaults"), error);
    if (weir_node_count(all) && all->kind != WEIR_NODE_MAP)
        return weir_node_expected(all, error, "a mapping of names to jails");
    for (size_t i = 0; !result && i < weir_node_count(all); i++)
        result = add_jail(jails, all->children.items[i], error);
    return result;
}

void weir_jails_free(struct weir_jails *jails)
{
    for (size_t i = 0; i < jails->count; i++)
        free_jail(&jails->items[i]);
    free(jails->items);
    weir_node_free(jails->tree);
    *jails = (struct weir_jails){0};
}

json_t *weir_jails_inputs(const struct weir_jails *jails)
{
    json_t *inputs = json_pack("[o]", weir_node_pack(jails->log, false));

    for (const struct weir_jail *jail = jails->items; jail < jails->items + jails->count; jail++) {
        json_array_append_new(inputs, json_string(jail->name));
        json_array_append_new(inputs, weir_node_pack(jail->filter, false));
        for (size_t i = 0; weir_source_kinds[i]; i++) {
            const struct weir_node *value = weir_source_named(jail->node, weir_source_kinds[i]);

            json_array_append_new(inputs, weir_node_pack(value, false));
        }
    }
    return inputs;
}

const struct weir_node *weir_jail_find(struct weir_node **tree, const struct weir_node *section,
                                       const char *name, struct weir_error *error)
{
    const struct weir_preset *preset = weir_preset_find(name);

    if (weir_node_get(weir_node_get(section, "jails"), name)) {
        *tree = copy_section(section);

        const struct weir_node *jail = weir_node_get(weir_node_get(*tree, "jails"), name);

        return (jail ? weir_preset_apply((struct weir_node *)jail, error) : no_memory(error)) < 0
                   ? NULL
                   : jail;
    }
    if (preset)
        return weir_preset_parse(preset, tree, error) < 0 ? NULL : *tree;
    (void)weir_fail(error, ENOENT, "there is no jail or preset named \"%.80s\"", name);
    return NULL;
}
