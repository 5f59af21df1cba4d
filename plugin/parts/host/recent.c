// SPDX-License-Identifier: GPL-2.0-only
#include "parts/host/recent.h"

#include "core/text.h"
#include "parts/host/context.h"
#include "parts/host/facts.h"
#include "parts/host/pairs.h"
#include "parts/host/record.h"

#include <string.h>
#include <time.h>

#define ID_DIGITS 12

static json_int_t number_in(const json_t *entry, const char *name)
{
    return json_integer_value(json_object_get(entry, name));
}

/* Alerts about pairs are many, and must not push out a fact that waits to be accepted. */
static void make_room(json_t *entries)
{
    void *oldest = json_object_iter(entries), *at = oldest;

    while (at && json_object_get(json_object_iter_value(at), "fact"))
        at = json_object_iter_next(entries, at);
    json_object_del(entries, json_object_iter_key(at ? at : oldest));
}

static void name_entry(const json_t *entry, char id[ID_DIGITS + 1])
{
    WEIR_FREE char *text = json_dumps(entry, JSON_COMPACT);
    uint64_t hash = text ? weir_host_mix(weir_hash(text, strlen(text)), 0) : 0;

    snprintf(id, ID_DIGITS + 1, "%0*llx", ID_DIGITS, (unsigned long long)hash >> 16);
}

void weir_host_recent_add(struct weir_host_recent *recent, const struct weir_host_key *key,
                          const struct weir_host_fact *fact, json_t *pairs, json_t *fields)
{
    json_t *entry = json_pack("{so so* so*}", "profile", weir_host_record_write_key(key), "fact",
                              fact ? weir_host_fact_write(fact) : NULL, "pairs", pairs);
    json_int_t now = time(NULL);
    char id[ID_DIGITS + 1];

    name_entry(entry, id);
    json_object_set_new(fields, "id", json_string(id));

    const json_t *old = json_object_get(recent->entries, id);

    if (json_object_get(old, "dismissed"))
        old = NULL;
    json_object_update_new(entry,
                           json_pack("{sI sI sI so}", "first", old ? number_in(old, "first") : now,
                                     "last", now, "count", number_in(old, "count") % INT64_MAX + 1,
                                     "alert", json_deep_copy(fields)));
    json_object_del(recent->entries, id);
    if (json_object_size(recent->entries) >= WEIR_HOST_RECENT)
        make_room(recent->entries);
    json_object_set_new(recent->entries, id, entry);
    recent->unsaved = true;
    recent->has_new_fact |= fact != NULL;
}

struct weir_host_recent_alert weir_host_recent_read(const struct weir_host_profiles *profiles,
                                                    const json_t *entry)
{
    struct weir_host_recent_alert alert = {.first = number_in(entry, "first"),
                                           .dismissed = json_object_get(entry, "dismissed")};
    struct weir_host_key key;

    if (weir_host_record_key(&key, json_object_get(entry, "profile")))
        alert.profile = weir_host_profiles_find(profiles, &key);
    if (!weir_host_fact_read(&alert.fact, json_object_get(entry, "fact")))
        alert.fact.kind = WEIR_HOST_NO_FACT;
    else if (alert.profile)
        alert.accepted = weir_host_facts_have(&alert.profile->facts, &alert.fact);
    if (weir_host_pairs_are_sound(json_object_get(entry, "pairs"))) {
        alert.pairs = json_object_get(entry, "pairs");
        alert.accepted = alert.profile && weir_host_pairs_have(alert.profile, alert.pairs);
    }
    return alert;
}

json_t *weir_host_recent_view(const struct weir_host_profiles *profiles, const json_t *entry)
{
    struct weir_host_recent_alert alert = weir_host_recent_read(profiles, entry);
    json_t *view = json_pack("{so so sI ss}", "first", weir_host_describe_time(alert.first), "last",
                             weir_host_describe_time(number_in(entry, "last")), "count",
                             number_in(entry, "count"), "status",
                             alert.accepted    ? "accepted"
                             : alert.dismissed ? "dismissed"
                                               : "new");

    json_object_update(view, json_object_get(entry, "alert"));
    return view;
}

void weir_host_recent_dismiss(struct weir_host_recent *recent, const struct weir_host_key *key)
{
    json_auto_t *written = weir_host_record_write_key(key);
    const char *id;
    json_t *entry;

    json_object_foreach (recent->entries, id, entry) {
        if (json_equal(json_object_get(entry, "profile"), written)) {
            json_object_set_new(entry, "dismissed", json_true());
            recent->unsaved = true;
        }
    }
}
