// SPDX-License-Identifier: GPL-2.0-only
#include "parts/host/script.h"

#include <bpf/bpf.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

/* The text must be zero, and stays terminated. */
static void read_entry(int process, const char *name, char *text, size_t size)
{
    WEIR_CLOSE int fd = openat(process, name, O_RDONLY | O_CLOEXEC);

    if (fd < 0 || read(fd, text, size - 3) < 0)
        text[0] = '\0';
}

static bool is_listed(const char *program, int interpreters)
{
    char name[WEIR_HOST_NAME] = "";
    struct weir_host_match match;
    size_t length = strcspn(program, " "); /* before " (deleted)" */

    length = WEIR_MIN(length, sizeof(name) - 1);
    while (length && (unsigned char)program[length - 1] <= '9')
        length--;
    memcpy(name, program, length);
    return !bpf_map_lookup_elem(interpreters, name, &match);
}

/* The kernel names a process that was started through #! after its script. */
static bool is_named_after(const char *comm, const char *path)
{
    return !strncmp(comm, basename(path), WEIR_HOST_NAME - 1);
}

static bool is_file(int process, const char *path)
{
    char seen[PATH_MAX + 8];
    struct stat file;

    snprintf(seen, sizeof(seen), "%s/%s", *path == '/' ? "root" : "cwd", path);
    return !fstatat(process, seen, &file, 0) && S_ISREG(file.st_mode);
}

bool weir_host_script_of(pid_t pid, int interpreters, char script[WEIR_HOST_PATH])
{
    char folder[32], comm[32] = "", program[PATH_MAX] = "", arguments[PATH_MAX] = "";
    const char *first, *second, *found = NULL;
    WEIR_CLOSE int process = -1;

    snprintf(folder, sizeof(folder), "/proc/%d", pid);
    process = open(folder, O_PATH | O_CLOEXEC);
    if (process < 0 || readlinkat(process, "exe", program, sizeof(program) - 1) < 0)
        return false;
    read_entry(process, "comm", comm, sizeof(comm));
    read_entry(process, "cmdline", arguments, sizeof(arguments));
    comm[strcspn(comm, "\n")] = '\0';
    first = strchr(arguments, '\0') + 1;
    second = strchr(first, '\0') + 1;
    if (!is_named_after(comm, arguments) && !is_named_after(comm, program))
        found = is_named_after(comm, first) ? first : is_named_after(comm, second) ? second : NULL;
    if (!found && *first != '-' && is_listed(basename(program), interpreters))
        found = first;
    if (!found || !is_file(process, found))
        return false;
    snprintf(script, WEIR_HOST_PATH, "%.*s", WEIR_HOST_PATH - 1, found);
    return true;
}
