// SPDX-License-Identifier: GPL-2.0-only
#include "sources/globs.h"

#include "core/tree.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <glob.h>
#include <limits.h>
#include <string.h>
#include <sys/inotify.h>

#define ROTATED "[-._][0-9]*"
#define COMPRESSED "*.@(gz|bz2|xz|zst|lz4|zip|Z)"
#define GLOB __attribute__((cleanup(globfree))) glob_t

struct search {
    const struct weir_globs *globs;
    struct weir_grant *grant;
    struct weir_error *error;
    size_t granted;
    int result; /* a failure stops nothing: the other files are still read */
};

int weir_globs_add(struct weir_globs *globs, const struct weir_subscriber *jail,
                   struct weir_error *error)
{
    const struct weir_node *list;

    if (weir_field_texts(jail->value, NULL, (void *)&list, error) < 0)
        return -EINVAL;
    for (size_t i = 0; i < weir_node_count(list); i++) {
        const struct weir_node *item = weir_node_item(list, i);
        size_t index = 0;

        if (item->value[0] != '/' || strlen(item->value) >= PATH_MAX - sizeof(ROTATED))
            return weir_node_expected(item, error, "an absolute path, which may have wildcards");
        while (index < globs->count && strcmp(globs->items[index].pattern, item->value) != 0)
            index++;
        if (index == globs->count && !WEIR_PUSH(*globs, (struct weir_glob){.pattern = item->value}))
            return weir_fail(error, ENOMEM, "out of memory");
        weir_jail_set_add(&globs->items[index].jails, jail->jail);
    }
    return 0;
}

bool weir_is_rotated_name(const char *path, const char *original)
{
    size_t length = strlen(original);

    return !strncmp(path, original, length) && !fnmatch(ROTATED, path + length, 0);
}

static void grant_file(struct search *search, size_t glob, const char *path, bool watched)
{
    /* Opening a pipe or a device could block or set something off, so look first. */
    WEIR_CLOSE int place = open(path, O_PATH | O_CLOEXEC);
    char name[WEIR_MAX_GRANT_NAME], again[32];
    struct stat status;
    int fd, watch = -1;

    if (place < 0 || fstat(place, &status) < 0 || !S_ISREG(status.st_mode))
        return;
    if (search->granted++ >= WEIR_MAX_LOG_FILES) {
        search->result =
            weir_fail(search->error, EMFILE, "more than %d files match; %s is not read",
                      WEIR_MAX_LOG_FILES, path);
        return;
    }
    snprintf(again, sizeof(again), "/proc/self/fd/%d", place);
    fd = open(again, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd >= 0 && watched)
        watch = inotify_add_watch(search->globs->inotify_fd, again, IN_MODIFY | IN_MOVE_SELF);
    snprintf(name, sizeof(name), "%zu %d %s", glob, watch, path);
    if (fd < 0 || weir_grant_add(search->grant, name, fd) < 0)
        search->result = weir_fail_errno(search->error, "cannot open %s", path);
}

struct weir_glob_match weir_globs_parse(const char *name)
{
    struct weir_glob_match match;
    char *rest;

    match.glob = strtoul(name, &rest, 10);
    match.watch = (int)strtol(rest, &rest, 10);
    match.path = rest + 1;
    return match;
}

/* Watches the folders that the pattern's files would be in, so that a new one is seen at once. */
static void watch_folders(const struct weir_globs *globs, const char *pattern)
{
    char folders[PATH_MAX];
    GLOB found = {0};

    snprintf(folders, sizeof(folders), "%.*s/", (int)(strrchr(pattern, '/') - pattern), pattern);
    glob(folders, GLOB_NOSORT, NULL, &found);
    for (size_t i = 0; i < WEIR_MIN(found.gl_pathc, WEIR_MAX_LOG_FILES); i++)
        inotify_add_watch(globs->inotify_fd, found.gl_pathv[i],
                          IN_CREATE | IN_MOVED_TO | IN_ONLYDIR);
}

static void search_glob(struct search *search, size_t index, bool rotated)
{
    char pattern[PATH_MAX];
    GLOB found = {0};

    snprintf(pattern, sizeof(pattern), "%s%s", search->globs->items[index].pattern,
             rotated ? ROTATED : "");
    if (!rotated)
        watch_folders(search->globs, pattern);
    glob(pattern, 0, NULL, &found);
    for (size_t i = 0; i < found.gl_pathc; i++) {
        if (fnmatch(COMPRESSED, found.gl_pathv[i], FNM_EXTMATCH) != 0)
            grant_file(search, index, found.gl_pathv[i], !rotated);
    }
}

static int grant_inotify(struct weir_globs *globs, struct weir_grant *grant,
                         struct weir_error *error)
{
    int copy;

    if (globs->inotify_fd < 0)
        globs->inotify_fd = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
    copy = globs->inotify_fd < 0 ? -1 : fcntl(globs->inotify_fd, F_DUPFD_CLOEXEC, 0);
    if (copy < 0 || weir_grant_add(grant, "inotify", copy) < 0)
        return weir_fail_errno(error, "files are read only once a second, without inotify");
    return 0;
}

int weir_globs_grant(struct weir_globs *globs, uint64_t request, struct weir_grant *grant,
                     struct weir_error *error)
{
    struct search search = {.globs = globs, .grant = grant, .error = error};

    if (request == WEIR_GLOBS_INOTIFY)
        return grant_inotify(globs, grant, error);
    for (size_t i = 0; i < globs->count; i++)
        search_glob(&search, i, request == WEIR_GLOBS_ROTATED);
    return search.result;
}

void weir_globs_free(struct weir_globs *globs)
{
    weir_cleanup_close(&globs->inotify_fd);
    free(globs->items);
}
