// SPDX-License-Identifier: GPL-2.0-only
/* API: the allow list, whose prefixes no ban can block. Plain prefixes are rows of the store. Names
 * and what expires are lines of WEIR_ALLOW_FILE, from which further rows derive. */
#include "parts/ban/sync/handle.h"

#include "core/state_file.h"

#include <string.h>

#define HEADER "# weir allow list 1\n"

static const char *entry_text(const struct weir_address_entry *entry, char text[WEIR_PREFIX_SIZE])
{
    return entry->text ? entry->text : weir_prefix_text(&entry->prefix, text);
}

json_t *weir_bans_timed_entries(const struct weir_bans *bans, struct weir_error *error)
{
    char path[PATH_MAX], header[sizeof(HEADER)], text[WEIR_PREFIX_SIZE];
    WEIR_FCLOSE FILE *file = fopen(weir_state_path(bans->state_dir, WEIR_ALLOW_FILE, path), "re");
    int result = file || errno == ENOENT ? 0 : weir_fail_errno(error, "%s", path);
    WEIR_ADDRESS_LIST(list);

    if (file && (!fgets(header, sizeof(header), file) || strcmp(header, HEADER) != 0))
        result = weir_fail(error, EPROTO, "%s is damaged, or of a later weir", path);
    else if (file)
        result = weir_address_list_read(&list, file, path, error);

    json_t *timed = result < 0 ? NULL : json_object();

    for (size_t i = 0; timed && i < list.count; i++) {
        const struct weir_address_entry *entry = &list.items[i];

        if (!entry->until || entry->until > weir_unix_ms())
            json_object_set_new(timed, entry_text(entry, text), json_integer(entry->until));
    }
    return timed;
}

static int write_timed(const struct weir_bans *bans, json_t *timed, struct weir_error *error)
{
    char path[PATH_MAX], date[WEIR_DATE_SIZE];
    WEIR_FREE char *text = NULL;
    size_t size;
    FILE *stream = open_memstream(&text, &size);
    const json_t *until;
    const char *word;

    if (!stream)
        return weir_fail(error, ENOMEM, "out of memory");
    fputs(HEADER, stream);
    json_object_foreach (timed, word, until) {
        if (json_integer_value(until))
            fprintf(stream, "%s until %s\n", word, weir_date_text(json_integer_value(until), date));
        else
            fprintf(stream, "%s\n", word);
    }
    return fclose(stream)
               ? weir_fail(error, ENOMEM, "out of memory")
               : weir_replace_file(weir_state_path(bans->state_dir, WEIR_ALLOW_FILE, path), text,
                                   error);
}

struct allow_request {
    const struct weir_address_list *entries;
    bool allowed;
    weir_ban_refusal *refused;
    void *data;
    size_t reported; /* a retry does not report the entries before this again */
};

/* What commands have put on the list. */
struct allow_change {
    struct weir_prefix_set plain;
    json_t *timed;
    size_t added;
};

static int check_add(const struct weir_bans *bans, struct allow_change *change,
                     const struct weir_address_entry *entry, struct weir_error *why)
{
    char text[WEIR_PREFIX_SIZE];

    if (!entry->text && weir_prefix_set_has(&bans->allowed, &entry->prefix))
        return 0;
    if (bans->allowed.list.count + change->added >= WEIR_ALLOW_MAX)
        return weir_fail(why, E2BIG, "%s: the allow list is full, with %d entries",
                         entry_text(entry, text), WEIR_ALLOW_MAX);
    change->added++;
    return 0;
}

static bool is_in_settings(const struct weir_bans *bans, const struct weir_address_entry *entry)
{
    const struct weir_address_list *list = &bans->settings.allow_entries;

    for (size_t i = 0; entry->text && i < list->count; i++) {
        if (list->items[i].text && !strcmp(list->items[i].text, entry->text))
            return true;
    }
    return !entry->text && weir_prefix_set_has(&bans->settings.allow, &entry->prefix);
}

static int check_remove(const struct weir_bans *bans, const struct allow_change *change,
                        const struct weir_address_entry *entry, struct weir_error *why)
{
    char buffer[WEIR_PREFIX_SIZE];
    const char *text = entry_text(entry, buffer);

    if (is_in_settings(bans, entry))
        return weir_fail(why, EPERM, "%s is in weir.ban.allow; take it out of the settings", text);
    if (json_object_get(change->timed, text) ||
        (!entry->text && weir_prefix_set_has(&change->plain, &entry->prefix)))
        return 0;
    if (!entry->text && weir_prefix_set_has(&bans->allowed, &entry->prefix))
        return weir_fail(why, EPERM, "%s is the address of an allowed name; take that off", text);
    return weir_fail(why, ENOENT, "%s is not on the allow list", text);
}

/* An entry takes the place of an earlier one for the same prefix or name. */
static int apply(struct weir_bans *bans, struct allow_change *change,
                 const struct weir_address_entry *entry, bool allowed, struct weir_error *error)
{
    bool timed = allowed && (entry->text || entry->until);
    char text[WEIR_PREFIX_SIZE];

    if (timed)
        json_object_set_new(change->timed, entry_text(entry, text), json_integer(entry->until));
    else
        json_object_del(change->timed, entry_text(entry, text));
    return entry->text ? 0
                       : weir_store_allow(bans->store, &entry->prefix, WEIR_ALLOW_COMMAND,
                                          allowed && !timed, error);
}

static int allow(struct weir_bans *bans, void *data, struct weir_error *error)
{
    struct allow_request *request = data;
    bool in_sync = weir_bans_in_sync(bans);
    json_auto_t *before = weir_bans_timed_entries(bans, error), *timed = json_copy(before);
    struct allow_change change = {.timed = timed};
    int result =
        before ? weir_store_read_allowed(bans->store, WEIR_ALLOW_COMMAND, &change.plain, error)
               : -EINVAL;

    for (size_t i = 0; !result && i < request->entries->count; i++) {
        const struct weir_address_entry *entry = &request->entries->items[i];
        struct weir_error why;
        int verdict = request->allowed ? check_add(bans, &change, entry, &why)
                                       : check_remove(bans, &change, entry, &why);

        if (!verdict)
            result = apply(bans, &change, entry, request->allowed, error);
        else if (i >= request->reported)
            request->refused(i, verdict, why.text, request->data);
        request->reported = WEIR_MAX(request->reported, i + 1);
    }
    free(change.plain.list.items);
    if (!result && !json_equal(before, timed))
        result = write_timed(bans, timed, error);
    if (!result)
        result = weir_bans_put_timed(bans, error);
    return weir_bans_commit_settings(bans, result, in_sync, error);
}

int weir_bans_allow(struct weir_bans *bans, const struct weir_address_list *entries, bool allowed,
                    weir_ban_refusal *refused, void *data, struct weir_error *error)
{
    struct allow_request request = {entries, allowed, refused, data, 0};

    return weir_bans_with_lock(bans, WEIR_RETRY_WITH_RESERVE, allow, &request, error);
}

const struct weir_prefix_set *weir_bans_allowed(const struct weir_bans *bans)
{
    return &bans->allowed;
}
