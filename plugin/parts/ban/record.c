// SPDX-License-Identifier: GPL-2.0-only
/* A ban as JSON, as an EVE record and as a copy. */
#include "parts/ban/ban.h"

#include "core/eve.h"
#include "core/text.h"
#include "parts/sids.h"

#include <math.h>
#include <string.h>

#define TIME_MAX 1e11

bool weir_ban_copy(struct weir_ban *copy, const struct weir_ban *ban)
{
    const char **texts[] = {&copy->jail, &copy->origin, &copy->ports, &copy->protocols,
                            &copy->reason};
    size_t size = 0;

    *copy = *ban;
    for (size_t i = 0; i < WEIR_COUNT(texts); i++) {
        *texts[i] = *texts[i] ? *texts[i] : "";
        size += strlen(*texts[i]) + 1;
    }

    char *at = malloc(size);

    for (size_t i = 0; at && i < WEIR_COUNT(texts); i++) {
        const char *text = *texts[i];

        *texts[i] = at;
        at = mempcpy(at, text, strlen(text) + 1);
    }
    return at;
}

void weir_ban_free_copy(struct weir_ban *copy)
{
    free((void *)copy->jail);
}

static json_t *seconds_or_null(int64_t milliseconds, bool known)
{
    if (!known)
        return json_null();
    return milliseconds % 1000 ? json_real((double)milliseconds / 1000)
                               : json_integer(milliseconds / 1000);
}

json_t *weir_ban_json(const struct weir_ban *ban)
{
    char address[WEIR_PREFIX_SIZE], reason[WEIR_REASON_SIZE + 1];
    bool ends = ban->expires != WEIR_FOREVER;

    snprintf(reason, sizeof(reason), "%s", ban->reason ? ban->reason : "");
    return json_pack("{s:s, s:o, s:o, s:o, s:o, s:o, s:o, s:o}", "address",
                     weir_prefix_text(&ban->prefix, address), "jail", weir_json_text(ban->jail),
                     "origin", weir_json_text(ban->origin), "ports", weir_json_text(ban->ports),
                     "protocols", weir_json_text(ban->protocols), "reason", weir_json_text(reason),
                     "since", seconds_or_null(ban->since, true), "expires",
                     seconds_or_null(ban->expires, ends));
}

static bool read_text(const json_t *object, const char *key, const char **text)
{
    const json_t *value = json_object_get(object, key);

    if (value)
        *text = json_string_value(value);
    return !value || json_is_string(value) || json_is_null(value);
}

bool weir_ban_read_time(const json_t *object, const char *key, int64_t *time, int64_t if_null)
{
    const json_t *value = json_object_get(object, key);
    double seconds = json_number_value(value);

    if (!value)
        return true;
    if (!json_is_null(value) && !(json_is_number(value) && seconds >= 0 && seconds < TIME_MAX))
        return false;
    *time = json_is_null(value) ? if_null : llround(seconds * 1000);
    return true;
}

int weir_ban_from_json(const json_t *object, struct weir_ban *ban, struct weir_error *error)
{
    const char *address = json_string_value(json_object_get(object, "address"));
    json_int_t failures = json_integer_value(json_object_get(object, "failures"));

    if (weir_prefix_read(address ? address : "", &ban->prefix, error) < 0)
        return -EINVAL;
    if (!read_text(object, "jail", &ban->jail) || !read_text(object, "origin", &ban->origin) ||
        !read_text(object, "ports", &ban->ports) ||
        !read_text(object, "protocols", &ban->protocols) ||
        !read_text(object, "reason", &ban->reason))
        return weir_fail(error, EINVAL,
                         "jail, origin, ports, protocols and reason must be strings");
    if (!weir_ban_read_time(object, "since", &ban->since, 0) ||
        !weir_ban_read_time(object, "expires", &ban->expires, WEIR_FOREVER))
        return weir_fail(error, EINVAL, "since and expires must be Unix times in seconds");
    if (failures > 0)
        ban->failures = WEIR_MIN(failures, UINT32_MAX);
    return 0;
}

void weir_ban_record(struct weir_eve *eve, enum weir_ban_event event, const struct weir_ban *ban)
{
    static const struct {
        const char *name, *title;
    } events[] = {
        [WEIR_BAN_ADDED] = {"ban", "banned"},
        [WEIR_BAN_CHANGED] = {"change", "ban changed"},
        [WEIR_BAN_REMOVED] = {"unban", "unbanned"},
        [WEIR_BAN_EXPIRED] = {"expire", "ban expired"},
    };
    char source[WEIR_PREFIX_SIZE], signature[WEIR_JAIL_SIZE + 32];
    bool begins = event == WEIR_BAN_ADDED || event == WEIR_BAN_CHANGED;
    json_t *details = weir_ban_json(ban);

    weir_prefix_text(&ban->prefix, source);
    source[strcspn(source, "/")] = '\0';
    snprintf(signature, sizeof(signature), "WEIR %s: %s", events[event].title, ban->jail);
    json_object_set_new(details, "weir_event", json_string(events[event].name));
    if (ban->failures)
        json_object_set_new(details, "failures", json_integer(ban->failures));
    if (!begins)
        json_object_set_new(details, "drops", json_integer((json_int_t)ban->drops));
    weir_eve_alert(eve, &(struct weir_alert){
                            .sid = WEIR_SID_BAN + event,
                            .signature = signature,
                            .category = begins ? "Misc Attack" : "Misc activity",
                            .severity = event == WEIR_BAN_ADDED ? 2 : 3,
                            .blocked = begins,
                            .src_ip = source,
                            .metadata = details,
                        });
}
