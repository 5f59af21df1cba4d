// SPDX-License-Identifier: GPL-2.0-only
#include "parts/host/kernel.h"

#include "core/bpf.h"
#include "parts/host/calls.h"
#include "parts/host/facts.h"
#include "parts/host/script.h"

#include <bpf/bpf.h>
#include <stdio.h>
#include <string.h>
#include <sys/pidfd.h>

#include "host.skel.h"

#define SCAN_ROUNDS 4

static const char *const usual_interpreters[] = {
    "sh",   "dash", "bash", "ksh",  "mksh",   "zsh", "python", "pypy",
    "perl", "ruby", "php",  "node", "nodejs", "lua", "luajit", "tclsh",
};

static int iterate(struct weir_host_kernel *kernel, weir_host_threads *threads,
                   struct weir_error *error)
{
    WEIR_CLOSE int fd = bpf_iter_create(bpf_link__fd(kernel->object->links.weir_scan));
    size_t used = 0, each = sizeof(*threads->items);
    ssize_t size = fd < 0 ? -1 : 1;

    while (size > 0 || (fd >= 0 && size < 0 && errno == EAGAIN)) {
        if (!WEIR_RESERVE(*threads, used / each + 256))
            return weir_fail(error, ENOMEM, "out of memory");
        size = read(fd, (char *)threads->items + used, threads->room * each - used);
        used += WEIR_MAX(size, 0);
    }
    threads->count = used / each;
    return size < 0 ? weir_fail_errno(error, "cannot go through the running tasks") : 0;
}

static int load_object(struct weir_host_kernel *kernel, uint32_t max_profiles,
                       struct weir_error *error)
{
    struct host_bpf *object = kernel->object = host_bpf__open();

    if (!object)
        return weir_fail_errno(error, "cannot open the host detector's BPF programs");
    weir_host_special_calls(&object->rodata->weir_special[0], false);
    weir_host_special_calls(&object->rodata->weir_special[1], true);
    weir_host_act_calls(object->rodata->weir_acts);
    object->rodata->weir_seed = weir_host_text_hash("", 0);
    for (size_t i = 0; i < WEIR_HOST_SHARED_FOLDERS; i++)
        object->rodata->weir_shared_folders[i] =
            weir_host_text_hash(weir_host_shared_folders[i], strlen(weir_host_shared_folders[i]));
    bpf_map__set_max_entries(object->maps.weir_profiles, max_profiles);
    bpf_map__set_max_entries(object->maps.weir_slots, max_profiles);
    bpf_map__set_max_entries(object->maps.weir_free, max_profiles);
    if (host_bpf__load(object) == 0 && host_bpf__attach(object) == 0)
        return 0;
    if (errno == EPERM)
        return weir_fail(error, EPERM,
                         "no right to load BPF programs: the host detector needs root");
    return weir_fail_errno(error, "the kernel refused the host detector, which needs Linux 6.1 "
                                  "with BTF and syscall tracepoints (WEIR_DEBUG=1 shows its log)");
}

int weir_host_kernel_load(struct weir_host_kernel *kernel, struct weir_host_profiles *profiles,
                          uint32_t max_profiles, struct weir_error *error)
{
    weir_host_threads none = {0};
    const struct host_bpf *object;
    int result;

    weir_bpf_quiet();
    if ((result = load_object(kernel, max_profiles, error)) < 0)
        return result;
    object = kernel->object;
    kernel->control = &object->bss->weir_control;
    kernel->events_fd = bpf_map__fd(object->maps.weir_events);
    kernel->stopped_fd = bpf_map__fd(object->maps.weir_stopped);
    kernel->odd_calls_fd = bpf_map__fd(object->maps.weir_odd_calls);
    result = iterate(kernel, &none, error); /* the first pass finds where weir itself stands */
    free(none.items);
    if (result < 0)
        return result;
    return weir_host_profiles_shared(profiles, bpf_map__fd(object->maps.weir_profiles),
                                     bpf_map__fd(object->maps.weir_slots),
                                     bpf_map__fd(object->maps.weir_free), max_profiles, error);
}

void weir_host_kernel_detach(struct weir_host_kernel *kernel)
{
    if (kernel->control)
        kernel->control->orphaned = 1;
    if (kernel->object)
        host_bpf__detach(kernel->object);
}

void weir_host_kernel_close(struct weir_host_kernel *kernel)
{
    host_bpf__destroy(kernel->object);
    *kernel = (struct weir_host_kernel){0};
}

static int put_prefix(const struct weir_host_kernel *kernel, const struct bpf_map *trie,
                      const char *text, bool included)
{
    const struct weir_host_match match = {included, kernel->stamp};
    struct weir_host_prefix key = {0};
    size_t length = strlen(text);

    if (length >= sizeof(key.text)) /* only where a link leads; such a program is let go later */
        return 0;
    memcpy(key.text, text, length);
    key.bits = 8 * (length + (text[length - 1] != '/'));
    return bpf_map_update_elem(bpf_map__fd(trie), &key, &match, BPF_ANY);
}

static const char *below(const char *path, const char *folder)
{
    size_t length = strlen(folder);

    return !strncmp(path, folder, length) && strchr("/", path[length]) ? path + length : path;
}

static int put_cgroups(const struct weir_host_kernel *kernel, const struct weir_node *list,
                       bool included)
{
    char text[WEIR_HOST_PREFIX];
    int result = 0;

    for (size_t i = 0; !result && i < weir_node_count(list); i++) {
        const char *written = weir_node_item(list, i)->value;
        const char *path = below(below(written, "/sys/fs/cgroup/unified"), "/sys/fs/cgroup");

        snprintf(text, sizeof(text), "%s%s", path,
                 *path && path[strlen(path) - 1] == '/' ? "" : "/");
        result = put_prefix(kernel, kernel->object->maps.weir_cgroups, text, included);
    }
    return result;
}

static int put_programs(const struct weir_host_kernel *kernel, const struct bpf_map *trie,
                        const struct weir_node *list)
{
    char real[PATH_MAX + 1];
    int result = 0;

    for (size_t i = 0; !result && i < weir_node_count(list); i++) {
        const char *pattern = weir_node_item(list, i)->value;

        result = put_prefix(kernel, trie, pattern, false);
        if (!result)
            result = put_prefix(kernel, trie, weir_host_pattern_resolve(pattern, real), false);
    }
    return result;
}

static int put_interpreters(const struct weir_host_kernel *kernel, const struct weir_node *list)
{
    size_t count = list ? weir_node_count(list) : WEIR_COUNT(usual_interpreters);
    int result = 0;

    for (size_t i = 0; !result && i < count; i++) {
        char name[WEIR_HOST_NAME] = "";

        snprintf(name, sizeof(name), "%s",
                 list ? weir_node_item(list, i)->value : usual_interpreters[i]);

        bool shell = strlen(name) >= 2 && !strcmp(name + strlen(name) - 2, "sh");
        const struct weir_host_match match = {shell ? WEIR_HOST_SHELL : WEIR_HOST_INTERPRETER,
                                              kernel->stamp};

        result = bpf_map_update_elem(bpf_map__fd(kernel->object->maps.weir_interpreters), name,
                                     &match, BPF_ANY);
    }
    return result;
}

/* The old entries go last, so that a reload leaves no moment without those that stay. */
static void drop_older(const struct weir_host_kernel *kernel, const struct bpf_map *map)
{
    struct weir_host_prefix key, next;
    struct weir_host_match match;
    int fd = bpf_map__fd(map);

    for (bool more = !bpf_map_get_next_key(fd, NULL, &next); more;) {
        key = next;
        more = !bpf_map_get_next_key(fd, &key, &next);
        if (!bpf_map_lookup_elem(fd, &key, &match) && match.stamp != kernel->stamp)
            bpf_map_delete_elem(fd, &key);
    }
}

int weir_host_kernel_configure(struct weir_host_kernel *kernel,
                               const struct weir_host_settings *settings, struct weir_error *error)
{
    kernel->stamp++;
    if (put_cgroups(kernel, settings->cgroups, true) ||
        put_cgroups(kernel, settings->exclude_cgroups, false) ||
        put_programs(kernel, kernel->object->maps.weir_excluded, settings->exclude) ||
        put_programs(kernel, kernel->object->maps.weir_protected, settings->protect) ||
        put_interpreters(kernel, settings->interpreters))
        return weir_fail_errno(error, "cannot give the scope to the kernel");
    drop_older(kernel, kernel->object->maps.weir_cgroups);
    drop_older(kernel, kernel->object->maps.weir_excluded);
    drop_older(kernel, kernel->object->maps.weir_protected);
    drop_older(kernel, kernel->object->maps.weir_interpreters);
    kernel->control->model = settings->model;
    __sync_synchronize();
    kernel->control->scope = settings->scope;
    return 0;
}

int weir_host_kernel_watch(struct weir_host_kernel *kernel, pid_t pid, struct weir_error *error)
{
    const struct weir_host_task task = {.command = true};
    WEIR_CLOSE int fd = pidfd_open(pid, 0);

    if (fd < 0 ||
        bpf_map_update_elem(bpf_map__fd(kernel->object->maps.weir_tasks), &fd, &task, BPF_ANY) < 0)
        return weir_fail_errno(error, "cannot watch process %d", pid);
    return 0;
}

/* Names the scripts of the processes that wait for a profile, and says if there are any such. */
static bool name_scripts(const struct weir_host_kernel *kernel, const weir_host_threads *threads)
{
    int interpreters = bpf_map__fd(kernel->object->maps.weir_interpreters);
    char script[WEIR_HOST_PATH];
    uint32_t last = 0;

    for (size_t i = 0; i < threads->count; i++) {
        const struct weir_host_thread *thread = &threads->items[i];

        if (!thread->adoption || thread->pid == last)
            continue;
        last = thread->pid;
        if (weir_host_script_of((pid_t)last, interpreters, script))
            bpf_map_update_elem(bpf_map__fd(kernel->object->maps.weir_scripts), &last, script, 0);
    }
    return last;
}

static void forget_scripts(const struct weir_host_kernel *kernel)
{
    int fd = bpf_map__fd(kernel->object->maps.weir_scripts);
    uint32_t pid;

    while (!bpf_map_get_next_key(fd, NULL, &pid) && !bpf_map_delete_elem(fd, &pid))
        ;
}

/* Tasks that fork meanwhile bring new ones, so it takes rounds. Any left over wait for the next. */
int weir_host_kernel_scan(struct weir_host_kernel *kernel, weir_host_threads *threads,
                          struct weir_error *error)
{
    int result, round = 0;

    kernel->moves = kernel->control->moves;
    result = iterate(kernel, threads, error);
    for (; !result && round < SCAN_ROUNDS && name_scripts(kernel, threads); round++) {
        kernel->control->binding = 1;
        result = iterate(kernel, threads, error);
        kernel->control->binding = 0;
        forget_scripts(kernel);
    }
    kernel->moves -= round == SCAN_ROUNDS;
    return result;
}

uint64_t weir_host_kernel_misses(const struct weir_host_kernel *kernel)
{
    struct bpf_program *program;
    uint64_t misses = 0;

    for (program = NULL; (program = bpf_object__next_program(kernel->object->obj, program));) {
        struct bpf_prog_info info = {0};
        uint32_t size = sizeof(info);

        /* That one is re-entered only for arriving packets, which it ignores. */
        if (program != kernel->object->progs.weir_connect &&
            bpf_obj_get_info_by_fd(bpf_program__fd(program), &info, &size) == 0)
            misses += info.recursion_misses;
    }
    return misses;
}
