// SPDX-License-Identifier: GPL-2.0-only
#include "core/tree.h"
#include "worker/filter/bytes.h"
#include "worker/filter/compiled.h"
#include "worker/filter/line.h"
#include "worker/filter/window.h"

#define MAX_EXPRESSIONS 4096

#define IDENTIFYING_ROLES                                                                          \
    (1U << WEIR_ROLE_IP4 | 1U << WEIR_ROLE_IP6 | 1U << WEIR_ROLE_DNS | 1U << WEIR_ROLE_ID |        \
     1U << WEIR_ROLE_CONNECTION)

struct settings {
    const struct weir_node *prefregex, *failregex, *ignoreregex, *datepattern;
    const char *logtimezone;
    uint32_t maxlines;
    bool host_names, unwrap;
};

#define FIELD(name, reader, member, ...)                                                           \
    {name, weir_field_##reader, offsetof(struct settings, member), __VA_ARGS__}

static const struct weir_field fields[] = {
    FIELD("prefregex", texts, prefregex, 0, 0),
    FIELD("failregex", texts, failregex, 0, 0),
    FIELD("ignoreregex", texts, ignoreregex, 0, 0),
    FIELD("datepattern", texts, datepattern, 0, 0),
    FIELD("logtimezone", text, logtimezone, 0, 0),
    FIELD("maxlines", number, maxlines, 1, WEIR_MAX_WINDOW_LINES),
    FIELD("host-names", bool, host_names, 0, 0),
    FIELD("unwrap", bool, unwrap, 0, 0),
};

struct filter_builder {
    struct weir_filter *filter;
    struct settings settings;
};

/* An error's text has no subject: the caller puts the item's name before it. */
typedef int adder(struct filter_builder *builder, const char *text, struct weir_error *error);

static int no_memory(struct weir_error *error)
{
    return weir_fail(error, ENOMEM, "does not fit in memory");
}

static int add_tagged(struct filter_builder *builder, struct weir_tagged_list *list,
                      const char *text, struct weir_error *error)
{
    WEIR_FREE char *pattern = weir_tags_expand(text, builder->settings.host_names);
    unsigned flags = builder->settings.maxlines > 1 && list == &builder->filter->failures
                         ? WEIR_EXPRESSION_MULTILINE
                         : 0;
    uint64_t bit = UINT64_C(1) << list->count % WEIR_EXPRESSION_BITS;
    struct weir_tagged *tagged;
    int result;

    if (list->count == MAX_EXPRESSIONS)
        return weir_fail(error, EINVAL, "is past the limit of %d expressions", MAX_EXPRESSIONS);
    if (!pattern || !WEIR_RESERVE(*list, list->count + 1))
        return no_memory(error);
    tagged = &list->items[list->count++];
    if (!(tagged->text = strdup(text)))
        return no_memory(error);
    if ((result = weir_expression_compile(&tagged->expression, pattern, flags, error)) < 0)
        return result;
    weir_tags_bind(tagged);
    builder->filter->joins_connections |= tagged->roles >> WEIR_ROLE_CONNECTION & 1;
    if (list == &builder->filter->failures &&
        !weir_prefilter_add(&builder->filter->prefilter, pattern, bit))
        return no_memory(error);
    return 0;
}

static int add_prefix(struct filter_builder *builder, const char *text, struct weir_error *error)
{
    if (builder->filter->prefix.count > 0)
        return weir_fail(error, EINVAL, "must be a single expression");
    return add_tagged(builder, &builder->filter->prefix, text, error);
}

static int add_failure(struct filter_builder *builder, const char *text, struct weir_error *error)
{
    struct weir_filter *filter = builder->filter;
    uint32_t roles = filter->prefix.count ? filter->prefix.items->roles : 0;
    int result = add_tagged(builder, &filter->failures, text, error);

    if (result < 0)
        return result;
    if (!((roles | filter->failures.items[filter->failures.count - 1].roles) & IDENTIFYING_ROLES))
        return weir_fail(error, EINVAL, "names no offender: put <HOST> or <ADDR> where it stands");
    return 0;
}

static int add_ignore(struct filter_builder *builder, const char *text, struct weir_error *error)
{
    return add_tagged(builder, &builder->filter->ignores, text, error);
}

static int add_date(struct filter_builder *builder, const char *text, struct weir_error *error)
{
    return weir_dates_add(&builder->filter->dates, text, error);
}

/* As in fail2ban's files, each line of a text is an item. */
static int add_lines(struct filter_builder *builder, const struct weir_node *node, adder *add,
                     struct weir_error *error)
{
    WEIR_FREE char *copy = strdup(node->value);
    struct weir_error cause;
    char *rest = copy, *text;

    if (!copy)
        return weir_node_fail(node, error, "does not fit in memory");
    while ((text = strsep(&rest, "\n"))) {
        if (text[strspn(text, " \t")] && add(builder, text, &cause) < 0)
            return weir_node_fail(node, error, "%s", cause.text);
    }
    return 0;
}

static int add_all(struct filter_builder *builder, const struct weir_node *list, adder *add,
                   struct weir_error *error)
{
    uint64_t *fingerprint = &builder->filter->fingerprint;
    int result = 0;

    *fingerprint = weir_mix(*fingerprint, weir_node_count(list) + 1);
    for (size_t i = 0; result == 0 && i < weir_node_count(list); i++) {
        const struct weir_node *item = weir_node_item(list, i);

        *fingerprint = weir_hash_text(*fingerprint,
                                      (struct weir_filter_text){item->value, strlen(item->value)});
        result = add_lines(builder, item, add, error);
    }
    return result;
}

static int build(struct filter_builder *builder, const struct weir_node *mapping,
                 struct weir_error *error)
{
    const struct settings *settings = &builder->settings;
    struct weir_filter *filter = builder->filter;
    const char *zone = settings->logtimezone;

    filter->max_lines = settings->maxlines;
    filter->unwraps = settings->unwrap;
    filter->fingerprint = (uint64_t)settings->maxlines << 32 | (uint64_t)settings->host_names << 16;
    if (zone)
        filter->fingerprint =
            weir_hash_text(filter->fingerprint, (struct weir_filter_text){zone, strlen(zone)});
    if (zone &&
        !weir_zone_parse((struct weir_filter_text){zone, strlen(zone)}, &filter->dates.zone))
        return weir_node_expected(weir_node_get(mapping, "logtimezone"), error,
                                  "a fixed zone, such as UTC, UTC+0200 or CET");
    if (add_all(builder, settings->prefregex, add_prefix, error) < 0 ||
        add_all(builder, settings->failregex, add_failure, error) < 0 ||
        add_all(builder, settings->ignoreregex, add_ignore, error) < 0 ||
        add_all(builder, settings->datepattern, add_date, error) < 0)
        return -EINVAL;
    if (filter->failures.count == 0)
        return weir_node_fail(mapping, error, "needs a failregex");
    if ((filter->dates.forms.count == 0 && add_date(builder, "{DEFAULT}", error) < 0) ||
        !weir_prefilter_add(&filter->prefilter, WEIR_REPEATED, WEIR_REPEATED_BIT) ||
        !weir_prefilter_finish(&filter->prefilter))
        return weir_node_fail(mapping, error, "does not fit in memory");
    return 0;
}

int weir_filter_compile(struct weir_filter **filter, const struct weir_node *mapping,
                        struct weir_error *error)
{
    struct filter_builder builder = {.settings = {.maxlines = 1, .host_names = true}};
    int result = weir_node_read(mapping, fields, WEIR_COUNT(fields), &builder.settings, error);

    if (result < 0)
        return result;
    if (!(builder.filter = calloc(1, sizeof(*builder.filter))))
        return weir_fail(error, ENOMEM, "out of memory for a filter");
    if ((result = build(&builder, mapping, error)) < 0) {
        weir_filter_free(builder.filter);
        return result;
    }
    *filter = builder.filter;
    return 0;
}

static void release_list(struct weir_tagged_list *list)
{
    for (size_t i = 0; i < list->count; i++) {
        weir_expression_release(&list->items[i].expression);
        free(list->items[i].text);
    }
    free(list->items);
}

void weir_filter_free(struct weir_filter *filter)
{
    if (!filter)
        return;
    release_list(&filter->prefix);
    release_list(&filter->failures);
    release_list(&filter->ignores);
    weir_dates_release(&filter->dates);
    weir_prefilter_release(&filter->prefilter);
    free(filter);
}

bool weir_filter_is_stateless(const struct weir_filter *filter)
{
    return filter->max_lines == 1 && !filter->joins_connections;
}

const char *weir_filter_expression(const struct weir_filter *filter, size_t index)
{
    return index < filter->failures.count ? filter->failures.items[index].text : NULL;
}
