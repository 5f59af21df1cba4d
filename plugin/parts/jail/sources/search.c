// SPDX-License-Identifier: GPL-2.0-only
#include "parts/jail/sources/search.h"

#include "parts/jail/wire.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <glob.h>
#include <limits.h>
#include <pthread.h>
#include <string.h>
#include <sys/inotify.h>
#include <sys/socket.h>

#define COMPRESSED "*.@(gz|bz2|xz|zst|lz4|zip|Z)"
#define GLOB __attribute__((cleanup(globfree))) glob_t

/* The thread shares nothing with the daemon, which may long have other settings when it goes on. */
struct file_search {
    int results, inotify_fd;
    char pattern[PATH_MAX];
};

/* Fails once nobody waits for the results. */
static int send_file(const struct file_search *search, const char *path)
{
    /* Opening a pipe or a device could block or set something off, so look first. */
    WEIR_CLOSE int place = open(path, O_PATH | O_CLOEXEC), fd = -1;
    char name[WEIR_MAX_SOURCE_NAME], again[32];
    struct weir_error error;
    struct stat status;

    if (place < 0 || fstat(place, &status) < 0 || !S_ISREG(status.st_mode))
        return 0;
    snprintf(again, sizeof(again), "/proc/self/fd/%d", place);
    if ((fd = open(again, O_RDONLY | O_CLOEXEC | O_NONBLOCK)) < 0) {
        int result = weir_fail_errno(&error, "cannot open %s", path);

        return weir_wire_send(search->results, result, error.text, -1);
    }
    snprintf(name, sizeof(name), "%d %s",
             inotify_add_watch(search->inotify_fd, again, IN_MODIFY | IN_MOVE_SELF), path);
    return weir_wire_send(search->results, 0, name, fd);
}

/* Watches the folders that the pattern's files would be in, so that a new one is seen at once. */
static void watch_folders(const struct file_search *search)
{
    const char *pattern = search->pattern;
    char folders[PATH_MAX];
    GLOB found = {0};

    snprintf(folders, sizeof(folders), "%.*s/", (int)(strrchr(pattern, '/') - pattern), pattern);
    glob(folders, GLOB_NOSORT, NULL, &found);
    for (size_t i = 0; i < WEIR_MIN(found.gl_pathc, WEIR_MAX_LOG_FILES); i++)
        inotify_add_watch(search->inotify_fd, found.gl_pathv[i],
                          IN_CREATE | IN_MOVED_TO | IN_ONLYDIR);
}

static void send_files(const struct file_search *search)
{
    GLOB found = {0};
    int result = 0;

    glob(search->pattern, 0, NULL, &found);
    for (size_t i = 0; result != -EPIPE && i < found.gl_pathc; i++) {
        if (fnmatch(COMPRESSED, found.gl_pathv[i], FNM_EXTMATCH) != 0)
            result = send_file(search, found.gl_pathv[i]);
    }
}

static void release(struct file_search *search)
{
    int results = search->results;

    weir_cleanup_close(&search->inotify_fd);
    free(search);
    close(results);
}

static void *run(void *data)
{
    struct file_search *search = data;

    if (search->inotify_fd >= 0)
        watch_folders(search);
    send_files(search);
    release(search);
    return NULL;
}

int weir_search_start(const char *pattern, int inotify_fd)
{
    struct file_search *search = malloc(sizeof(*search));
    pthread_t thread;
    int ends[2], code;

    if (!search || socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0) {
        free(search);
        return -1;
    }
    search->results = ends[1];
    search->inotify_fd = fcntl(inotify_fd, F_DUPFD_CLOEXEC, 0);
    snprintf(search->pattern, sizeof(search->pattern), "%s", pattern);
    if ((code = pthread_create(&thread, NULL, run, search))) {
        release(search);
        close(ends[0]);
        errno = code;
        return -1;
    }
    pthread_detach(thread);
    return ends[0];
}
