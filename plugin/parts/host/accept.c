// SPDX-License-Identifier: GPL-2.0-only
#include "parts/host/accept.h"

#include "parts/host/facts.h"
#include "parts/host/pairs.h"

#include <string.h>

static int accept_one(const struct weir_host_recent_alert *alert, struct weir_error *error)
{
    if (alert->pairs) {
        weir_host_pairs_add(alert->profile, alert->pairs);
        return 0;
    }
    if (weir_host_facts_add(&alert->profile->facts, &alert->fact))
        return 0;
    return weir_fail(error, ENOSPC,
                     "%s has no room for more facts; `weir host reset` it, and let it train again",
                     alert->profile->key.path);
}

static int check_id(const struct weir_host *host, const char *id, struct weir_error *error)
{
    const json_t *entry = json_object_get(host->archive.recent.entries, id);
    struct weir_host_recent_alert alert = weir_host_recent_read(&host->profiles, entry);

    if (!entry)
        return weir_fail(error, ENOENT, "no recent alert has the id %.64s; see `weir host alerts`",
                         id ? id : "");
    if (!alert.profile)
        return weir_fail(error, ENOENT, "the profile of alert %s is gone", id);
    if (!alert.fact.kind && !alert.pairs)
        return weir_fail(error, EINVAL,
                         "the pairs of alert %s were not kept; `weir host normalize %s` accepts "
                         "all that it has learned",
                         id, alert.profile->key.path);
    return 0;
}

int weir_host_accept_ids(struct weir_host *host, const json_t *ids, json_t *answer,
                         struct weir_error *error)
{
    int result = 0;

    for (size_t i = 0; !result && i < json_array_size(ids); i++)
        result = check_id(host, json_string_value(json_array_get(ids, i)), error);
    for (size_t i = 0; !result && i < json_array_size(ids); i++) {
        const json_t *entry = json_object_get(host->archive.recent.entries,
                                              json_string_value(json_array_get(ids, i)));
        struct weir_host_recent_alert alert = weir_host_recent_read(&host->profiles, entry);

        result = accept_one(&alert, error);
        json_array_append_new(answer, weir_host_recent_view(&host->profiles, entry));
    }
    return result;
}

static bool runs_dropped_file(const struct weir_host *host,
                              const struct weir_host_recent_alert *alert)
{
    if (alert->pairs)
        return alert->profile->dropped || weir_host_is_gone(alert->profile);
    if (alert->fact.kind != WEIR_HOST_STARTS)
        return weir_host_is_dropped(alert->fact.kind);
    WEIR_HOST_EACH (program, &host->profiles) {
        if (!strcmp(program->key.path, alert->fact.text) &&
            (program->dropped || weir_host_is_gone(program)))
            return true;
    }
    return false;
}

int weir_host_accept_chosen(struct weir_host *host, const struct weir_host_choice *choice,
                            json_t *answer, struct weir_error *error)
{
    const char *id;
    json_t *entry;

    json_object_foreach (host->archive.recent.entries, id, entry) {
        struct weir_host_recent_alert alert = weir_host_recent_read(&host->profiles, entry);

        if (!alert.profile || !(alert.fact.kind || (alert.pairs && choice->pairs)) ||
            alert.accepted || alert.dismissed ||
            !choice->profiles[weir_host_slot(&host->profiles, alert.profile)] ||
            alert.first < choice->since || alert.first > choice->until)
            continue;
        if (choice->dropped || !runs_dropped_file(host, &alert)) {
            if (accept_one(&alert, error) < 0)
                return -ENOSPC;
            choice->gained[weir_host_slot(&host->profiles, alert.profile)] = true;
        }
        json_array_append_new(answer, weir_host_recent_view(&host->profiles, entry));
    }
    return 0;
}
