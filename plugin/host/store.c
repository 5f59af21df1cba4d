// SPDX-License-Identifier: GPL-2.0-only
#include "host/store.h"

#include "host/archive.h"
#include "host/record.h"

#include <stdio.h>
#include <string.h>

static bool add_started(struct weir_host_summary *summary, const char *path)
{
    char *copy;

    if (!strcmp(path, summary->path))
        return true;
    for (size_t i = 0; i < summary->started.count; i++) {
        if (!strcmp(path, summary->started.items[i]))
            return true;
    }
    if ((copy = strdup(path)) && WEIR_PUSH(summary->started, copy))
        return true;
    free(copy);
    return false;
}

static int merge(const struct weir_host_profile *lone, json_t *record, void *data,
                 struct weir_error *error)
{
    const json_t *started = json_object_get(record, "started");
    struct weir_host_summary *summary = data;
    struct weir_host_key key;
    unsigned tables;

    if (!lone)
        return -EINVAL;
    tables = WEIR_HOST_TESTED | (lone->state == WEIR_HOST_NORMAL ? 0 : WEIR_HOST_TRAINED);
    memcpy(summary->path, lone->key.path, sizeof(summary->path));
    summary->state = WEIR_MIN(summary->state, lone->state);
    summary->calls += lone->calls;
    summary->anomalies += lone->anomalies;
    summary->starts += lone->starts;
    summary->started_unknown |= lone->started_unknown;
    for (size_t call = 0; call < WEIR_HOST_CALLS; call++) {
        summary->seen[call] |= lone->call[call] != 0;
        summary->accepted[call] |= (lone->call[call] & tables) != 0;
    }
    for (size_t i = 0; i < json_array_size(started); i++) {
        if (!weir_host_record_key(&key, json_array_get(started, i)))
            summary->started_unknown = true;
        else if (!add_started(summary, key.path))
            return weir_fail(error, ENOMEM, "out of memory");
    }
    return 0;
}

int weir_host_summary_read(struct weir_host_summary *summary, const char *state_dir,
                           const char *executable, struct weir_error *error)
{
    struct weir_host_spellings names;
    struct weir_host_archive archive;
    int result = weir_host_archive_open(&archive, state_dir, false, error);

    *summary = (struct weir_host_summary){.state = WEIR_HOST_NORMAL};
    if (!result)
        result = weir_host_spell(&names, executable, error);
    if (!result)
        result = weir_host_archive_each(archive.db, names.written, merge, summary, error);
    if (!result && !summary->path[0])
        result = weir_host_archive_each(archive.db, names.real, merge, summary, error);
    if (!result && !summary->path[0])
        result = weir_fail(error, ENOENT, "%s has no saved profile in %s", names.real, state_dir);
    weir_host_archive_close(&archive);
    if (result < 0)
        weir_host_summary_free(summary);
    return result;
}

void weir_host_summary_free(struct weir_host_summary *summary)
{
    for (size_t i = 0; i < summary->started.count; i++)
        free(summary->started.items[i]);
    free((void *)summary->started.items);
    memset(&summary->started, 0, sizeof(summary->started));
}
