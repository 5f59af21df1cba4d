// SPDX-License-Identifier: GPL-2.0-only
#include "parts/jail/sources/files.h"

#include "core/text.h"
#include "parts/jail/fd_broker.h"
#include "parts/jail/presets.h"
#include "parts/jail/sources/journal.h"
#include "parts/jail/sources/search.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <limits.h>
#include <poll.h>
#include <string.h>
#include <sys/inotify.h>

#define ROTATED "[-._][0-9]*"
/* How long the daemon waits for a file, and how long once a search has hung. */
#define TIMEOUT_MS 3000
#define SHORT_TIMEOUT_MS 250

struct round {
    struct weir_globs *globs;
    struct weir_fd_reply *reply;
    struct weir_error *error;
    size_t passed;
    bool halted;
    int result; /* a failure stops nothing: the other files are still read */
};

static int add_jail(struct weir_globs *globs, const struct weir_subscriber *jail,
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
        if (index == globs->count &&
            !WEIR_PUSH(*globs, (struct weir_glob){.pattern = item->value, .search = -1}))
            return weir_fail(error, ENOMEM, "out of memory");
        weir_jail_set_add(&globs->items[index].jails, jail->jail);
        if (!weir_is_from_preset(item))
            weir_jail_set_add(&globs->items[index].chosen_by, jail->jail);
    }
    if (weir_journal_is_fallback(jail->value->parent))
        weir_jail_set_add(&globs->with_fallback, jail->jail);
    return 0;
}

static int configure(void *self, const struct weir_source_setup *setup, struct weir_error *error)
{
    struct weir_globs *globs = self;
    int result = 0;

    globs->inotify_fd = -1;
    for (size_t i = 0; result >= 0 && i < setup->count; i++)
        result = add_jail(globs, &setup->subscribers[i], error);
    return result;
}

bool weir_is_rotated_name(const char *path, const char *original)
{
    size_t length = strlen(original);

    return !strncmp(path, original, length) && !fnmatch(ROTATED, path + length, 0);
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

static void end_search(struct weir_glob *glob)
{
    if (glob->search >= 0)
        close(weir_take_fd(&glob->search));
}

static void pass_file(struct round *round, size_t glob, const char *found, int fd)
{
    char name[WEIR_MAX_SOURCE_NAME + 32];

    snprintf(name, sizeof(name), "%zu %s", glob, found);
    if (round->passed++ < WEIR_MAX_LOG_FILES) {
        weir_fd_reply_add(round->reply, name, fd);
        return;
    }
    close(fd);
    round->result = weir_fail(round->error, EMFILE, "more than %d files match; %s is not read",
                              WEIR_MAX_LOG_FILES, weir_globs_parse(name).path);
}

/* Passes on what the glob's search finds. False if that has come to a halt before its end. */
static bool collect(struct round *round, size_t index, int timeout_ms)
{
    struct pollfd search = {.fd = round->globs->items[index].search, .events = POLLIN};
    struct weir_fd_message message;
    int fd;

    while (poll(&search, 1, timeout_ms)) {
        int result = weir_wire_receive(search.fd, &message, &fd);

        if (result == -EPIPE)
            return true;
        if (fd >= 0)
            pass_file(round, index, message.text, fd);
        else
            round->result = weir_fail(round->error, result ? -result : -message.result, "%s",
                                      result ? strerror(-result) : message.text);
        timeout_ms = WEIR_MAX(timeout_ms, SHORT_TIMEOUT_MS);
    }
    return false;
}

/* A search that hangs is left to run, and looked at again in each round without waiting. */
static void search_glob(struct round *round, size_t index, bool rotated)
{
    struct weir_globs *globs = round->globs;
    struct weir_glob *glob = &globs->items[index];
    int timeout_ms = globs->timed_out ? SHORT_TIMEOUT_MS : TIMEOUT_MS;
    char pattern[PATH_MAX];

    snprintf(pattern, sizeof(pattern), "%s%s", glob->pattern, rotated ? ROTATED : "");
    if (glob->search >= 0 && rotated)
        return;
    if (glob->search >= 0)
        timeout_ms = 0;
    else if ((glob->search = weir_search_start(pattern, rotated ? -1 : globs->inotify_fd)) < 0) {
        round->result = weir_fail_errno(round->error, "cannot look for %s", pattern);
        return;
    }

    bool whole = collect(round, index, timeout_ms);

    if (whole || rotated)
        end_search(glob);
    if (!whole) {
        globs->timed_out = round->halted = true;
        round->result = weir_fail(round->error, ETIMEDOUT, "the file system of %s does not answer",
                                  glob->pattern);
    }
}

static int pass_inotify(struct weir_globs *globs, struct weir_fd_reply *reply,
                        struct weir_error *error)
{
    int copy;

    if (globs->inotify_fd < 0)
        globs->inotify_fd = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
    copy = globs->inotify_fd < 0 ? -1 : fcntl(globs->inotify_fd, F_DUPFD_CLOEXEC, 0);
    if (copy < 0 || weir_fd_reply_add(reply, "inotify", copy) < 0)
        return weir_fail_errno(error, "files are read only once a second, without inotify");
    return 0;
}

static int open_files(void *self, uint64_t request, struct weir_fd_reply *reply,
                      struct weir_error *error)
{
    struct weir_globs *globs = self;
    struct round round = {.globs = globs, .reply = reply, .error = error};

    if (request == WEIR_GLOBS_INOTIFY)
        return pass_inotify(globs, reply, error);
    for (size_t i = 0; i < globs->count; i++)
        search_glob(&round, i, request == WEIR_GLOBS_ROTATED);
    globs->timed_out = round.halted;
    return round.result;
}

static void release(void *self)
{
    struct weir_globs *globs = self;

    weir_cleanup_close(&globs->inotify_fd);
    for (size_t i = 0; i < globs->count; i++)
        end_search(&globs->items[i]);
    free(globs->items);
}

const struct weir_source_kind weir_files_source = {
    .key = "files",
    .counters = (const char *const[]){"followed", "bytes", "truncations", NULL},
    .size = sizeof(struct weir_globs),
    .configure = configure,
    .open = open_files,
    .release = release,
};
