// SPDX-License-Identifier: GPL-2.0-only
#include "core/aside.h"

#include "core/log.h"
#include "core/text.h"

#include <ctype.h>
#include <dirent.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <string.h>

#define MARK ".damaged-"

static int rename_to_new(const char *from, const char *to)
{
    int result = renameat2(AT_FDCWD, from, AT_FDCWD, to, RENAME_NOREPLACE);

    /* Some file systems lack that flag. */
    if (result < 0 && errno == EINVAL && (result = link(from, to)) == 0)
        result = unlink(from);
    return result;
}

int weir_set_aside(const char *path, const char *why, char kept[PATH_MAX], struct weir_error *error)
{
    char name[PATH_MAX];
    unsigned number = 0;
    int result;

    do {
        snprintf(name, sizeof(name), "%.4000s" MARK "%u", path, ++number);
        result = rename_to_new(path, name);
    } while (result < 0 && errno == EEXIST);
    if (result < 0)
        return weir_fail_errno(error, "%s is damaged (%s), and cannot be set aside", path, why);
    weir_log(WEIR_LOG_WARNING, "%s is damaged (%s); it is kept as %s", path, why, name);
    if (kept)
        memcpy(kept, name, sizeof(name));
    return 0;
}

/* What goes with a copy, such as SQLite's log, has a further ending. */
static int is_copy(const struct dirent *entry)
{
    return strstr(entry->d_name, MARK) && isdigit((unsigned char)strchr(entry->d_name, 0)[-1]);
}

json_t *weir_kept_aside(const char *state_dir, const char *name)
{
    WEIR_FREE struct dirent **entries = NULL;
    int count = scandir(state_dir, &entries, is_copy, versionsort);
    char pattern[NAME_MAX + sizeof(MARK) + 1], path[PATH_MAX + NAME_MAX + 1];
    json_t *paths = json_array();

    snprintf(pattern, sizeof(pattern), "%s" MARK "*", name);
    for (int i = 0; i < count; i++) {
        snprintf(path, sizeof(path), "%s/%s", state_dir, entries[i]->d_name);
        if (!fnmatch(pattern, entries[i]->d_name, 0))
            json_array_append_new(paths, weir_json_text(path));
        free(entries[i]);
    }
    return paths;
}
