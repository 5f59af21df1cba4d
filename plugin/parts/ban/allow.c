// SPDX-License-Identifier: GPL-2.0-only
/* API: the allow list, whose prefixes no ban can block. */
#include "parts/ban/sync/handle.h"

static int check_allow(struct weir_bans *bans, const struct weir_prefix *prefix, bool allowed,
                       size_t added, struct weir_error *error)
{
    bool listed = weir_prefix_set_has(&bans->allowed, prefix);
    char text[WEIR_PREFIX_SIZE];

    weir_prefix_text(prefix, text);
    if (allowed && !listed && bans->allowed.list.count + added >= WEIR_ALLOW_MAX)
        return weir_fail(error, E2BIG, "%s: the allow list is full, with %d entries", text,
                         WEIR_ALLOW_MAX);
    if (!allowed && weir_prefix_set_has(&bans->settings.allow, prefix))
        return weir_fail(error, EPERM, "%s is in weir.ban.allow; take it out of the settings",
                         text);
    if (!allowed && !listed)
        return weir_fail(error, ENOENT, "%s is not on the allow list", text);
    return allowed && !listed;
}

struct allow_request {
    const struct weir_prefix_set *prefixes;
    bool allowed;
    weir_ban_refusal *refused;
    void *data;
    size_t reported; /* a retry does not report the prefixes before this again */
};

static int allow(struct weir_bans *bans, void *data, struct weir_error *error)
{
    struct allow_request *request = data;
    bool in_sync = weir_bans_in_sync(bans), allowed = request->allowed;
    size_t added = 0;
    int result = 0;

    for (size_t i = 0; !result && i < request->prefixes->list.count; i++) {
        const struct weir_prefix *prefix = &request->prefixes->list.items[i];
        struct weir_error why;
        int verdict = check_allow(bans, prefix, allowed, added, &why);

        added += verdict > 0;
        if (verdict >= 0)
            result = weir_store_allow(bans->store, prefix, WEIR_ALLOW_COMMAND, allowed, error);
        else if (i >= request->reported)
            request->refused(i, verdict, why.text, request->data);
        request->reported = WEIR_MAX(request->reported, i + 1);
    }
    return weir_bans_commit_settings(bans, result, in_sync, error);
}

int weir_bans_allow(struct weir_bans *bans, const struct weir_prefix_set *prefixes, bool allowed,
                    weir_ban_refusal *refused, void *data, struct weir_error *error)
{
    struct allow_request request = {prefixes, allowed, refused, data, 0};

    return weir_bans_with_lock(bans, WEIR_RETRY_WITH_RESERVE, allow, &request, error);
}

const struct weir_prefixes *weir_bans_allowed(const struct weir_bans *bans)
{
    return &bans->allowed.list;
}
