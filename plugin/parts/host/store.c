// SPDX-License-Identifier: GPL-2.0-only
#include "parts/host/store.h"

#include "parts/host/archive.h"
#include "parts/host/record.h"

static bool add_started(struct weir_host_summary *summary, const struct weir_host_key *key)
{
    for (size_t i = 0; i < summary->started.count; i++) {
        if (weir_host_same_program(key, &summary->started.items[i]))
            return true;
    }
    return weir_host_same_program(key, &summary->key) || WEIR_PUSH(summary->started, *key);
}

static bool add_other_image(struct weir_host_summary *summary, uint64_t image)
{
    for (size_t i = 0; i < summary->other_images.count; i++) {
        if (summary->other_images.items[i] == image)
            return true;
    }
    return WEIR_PUSH(summary->other_images, image);
}

static int merge(const struct weir_host_profile *parsed, json_t *record, void *data,
                 struct weir_error *error)
{
    const json_t *started = json_object_get(record, "started");
    struct weir_host_summary *summary = data;
    struct weir_host_key key;
    unsigned tables;

    if (!parsed)
        return -EINVAL;
    if (parsed->key.image != summary->key.image)
        return add_other_image(summary, parsed->key.image)
                   ? 0
                   : weir_fail(error, ENOMEM, "out of memory");
    tables = WEIR_HOST_TESTED | (parsed->state == WEIR_HOST_NORMAL ? 0 : WEIR_HOST_TRAINED);
    summary->key = parsed->key;
    summary->state = WEIR_MIN(summary->state, parsed->state);
    summary->calls += parsed->calls;
    summary->anomalies += parsed->anomalies;
    summary->starts += parsed->starts;
    summary->started_unknown |= parsed->started_unknown;
    for (size_t call = 0; call < WEIR_HOST_CALLS; call++) {
        summary->seen[call] |= parsed->call[call] != 0;
        summary->accepted[call] |= (parsed->call[call] & tables) != 0;
    }
    for (size_t i = 0; i < json_array_size(started); i++) {
        if (!weir_host_record_key(&key, json_array_get(started, i)))
            summary->started_unknown = true;
        else if (!add_started(summary, &key))
            return weir_fail(error, ENOMEM, "out of memory");
    }
    return 0;
}

static int read_image(struct weir_host_summary *summary, sqlite3 *db,
                      const struct weir_host_spellings *names, uint64_t image,
                      struct weir_error *error)
{
    int result;

    weir_host_summary_free(summary);
    *summary = (struct weir_host_summary){.key.image = image, .state = WEIR_HOST_NORMAL};
    result = weir_host_archive_each(db, names->written, merge, summary, error);
    if (result < 0 || summary->key.path[0])
        return result;
    return weir_host_archive_each(db, names->real, merge, summary, error);
}

static int read_chosen(struct weir_host_summary *summary, sqlite3 *db,
                       const struct weir_host_spellings *names, const uint64_t *image,
                       struct weir_error *error)
{
    int result = read_image(summary, db, names, image ? *image : 0, error);

    if (result < 0 || summary->key.path[0] || image || !summary->other_images.count)
        return result;
    if (summary->other_images.count == 1)
        return read_image(summary, db, names, summary->other_images.items[0], error);
    return weir_fail(error, EINVAL,
                     "%s has profiles of %zu images; choose one with --image, from those that weir "
                     "host profiles lists",
                     names->written, summary->other_images.count);
}

int weir_host_summary_read(struct weir_host_summary *summary, const char *state_dir,
                           const char *executable, const uint64_t *image, struct weir_error *error)
{
    struct weir_host_spellings names;
    struct weir_host_archive archive;
    int result = weir_host_archive_open(&archive, state_dir, false, error);

    *summary = (struct weir_host_summary){0};
    if (!result)
        result = weir_host_spell(&names, executable, error);
    if (!result)
        result = read_chosen(summary, archive.db, &names, image, error);
    if (!result && !summary->key.path[0])
        result = weir_fail(error, ENOENT, "%s has no saved profile%s in %s", names.real,
                           image ? " of that image" : "", state_dir);
    weir_host_archive_close(&archive);
    if (result < 0)
        weir_host_summary_free(summary);
    return result;
}

void weir_host_summary_free(struct weir_host_summary *summary)
{
    free(summary->other_images.items);
    free(summary->started.items);
    *summary = (struct weir_host_summary){0};
}
