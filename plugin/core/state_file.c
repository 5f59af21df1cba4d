// SPDX-License-Identifier: GPL-2.0-only
#include "core/state_file.h"

#include "core/text.h"

#include <fcntl.h>
#include <sys/file.h>
#include <time.h>

#define VERSION 1
#define KEPT_SECONDS (INT64_C(400) * 86400)

const char *weir_state_path(const char *state_dir, const char *name, char path[PATH_MAX])
{
    snprintf(path, PATH_MAX, "%.4000s/%.64s", state_dir, name);
    return path;
}

int weir_replace_file(const char *path, const char *text, struct weir_error *error)
{
    char draft[PATH_MAX];

    snprintf(draft, sizeof(draft), "%.4080s.new", path);

    WEIR_FCLOSE FILE *file = fopen(draft, "we");

    if (file && !fchmod(fileno(file), 0600) && fputs(text, file) >= 0 && !fflush(file) &&
        !fsync(fileno(file)) && !rename(draft, path))
        return 0;

    int result = weir_fail_errno(error, "cannot write %s", path);

    unlink(draft);
    return result;
}

static json_t *members_of(const json_t *cache)
{
    json_t *members = json_object_get(cache, "members");
    bool fits = json_integer_value(json_object_get(cache, "version")) == VERSION;

    return fits && json_is_object(members) ? json_incref(members) : json_object();
}

json_t *weir_cache_read(const char *state_dir, const char *name)
{
    char path[PATH_MAX];
    json_auto_t *cache = json_load_file(weir_state_path(state_dir, name, path), 0, NULL);

    return members_of(cache);
}

int weir_cache_update(const char *state_dir, const char *name, json_t *members,
                      struct weir_error *error)
{
    WEIR_CLOSE int lock = weir_make_folders(state_dir, 0700) < 0
                              ? -1
                              : open(state_dir, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    char path[PATH_MAX];

    if (lock < 0 || flock(lock, LOCK_EX) < 0)
        return weir_fail_errno(error, "%s", state_dir);

    json_auto_t *old = json_load_file(weir_state_path(state_dir, name, path), 0, NULL);
    json_auto_t *all = members_of(old);
    const char *key;
    json_t *member;
    void *next;

    if (json_integer_value(json_object_get(old, "version")) > VERSION)
        return weir_fail(error, EPROTO, "%s has a later format than this weir reads", path);
    json_object_foreach_safe(all, next, key, member)
    {
        if (json_integer_value(json_object_get(member, "tried")) < time(NULL) - KEPT_SECONDS)
            json_object_del(all, key);
    }
    json_object_update(all, members);

    json_auto_t *fresh = json_pack("{s:i, s:O}", "version", VERSION, "members", all);
    WEIR_FREE char *text = json_dumps(fresh, JSON_INDENT(1));

    return text ? weir_replace_file(path, text, error) : weir_fail(error, ENOMEM, "out of memory");
}

uint64_t weir_file_stamp(const char *path)
{
    struct stat info;

    if (stat(path, &info) < 0)
        return 0;

    const uint64_t facts[] = {info.st_ino, info.st_size, info.st_ctim.tv_sec, info.st_ctim.tv_nsec};

    return weir_hash(facts, sizeof(facts));
}
