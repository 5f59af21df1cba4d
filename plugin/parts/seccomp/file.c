// SPDX-License-Identifier: GPL-2.0-only
#include "parts/seccomp/file.h"
#include "parts/seccomp/oci.h"

#include <elf.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#define MAX_MEGABYTES 4
#define MAX_SIZE ((size_t)MAX_MEGABYTES << 20)
#define UTF8_MARK "\xef\xbb\xbf"

static bool starts_with(const char *bytes, const char *start)
{
    return !strncmp(bytes, start, strlen(start));
}

static bool is_executable(const char *path)
{
    struct stat status;

    return !stat(path, &status) && S_ISREG(status.st_mode) && !access(path, X_OK);
}

char *weir_seccomp_find_program(const char *name)
{
    const char *variable = getenv("PATH");
    WEIR_FREE char *folders = strdup(variable ? variable : "/usr/bin:/bin");

    if (strchr(name, '/'))
        return is_executable(name) ? strdup(name) : NULL;
    for (char *rest = folders, *folder, *path; (folder = strsep(&rest, ":"));) {
        if (asprintf(&path, "%s/%s", *folder ? folder : ".", name) < 0)
            return NULL;
        if (is_executable(path))
            return path;
        free(path);
    }
    return NULL;
}

bool weir_seccomp_is_program(const char *name)
{
    char start[SELFMAG + 1] = "";
    struct stat status;

    if (stat(name, &status) < 0 || S_ISDIR(status.st_mode)) {
        WEIR_FREE char *path = weir_seccomp_find_program(name);

        return path != NULL;
    }

    /* Looking into a pipe would use up its start. */
    WEIR_CLOSE int fd = S_ISREG(status.st_mode) ? open(name, O_RDONLY | O_CLOEXEC) : -1;

    return fd >= 0 && read(fd, start, SELFMAG) > 0 &&
           (starts_with(start, ELFMAG) || starts_with(start, "#!"));
}

/* bytes has room for one more than MAX_SIZE. */
static ssize_t read_all(const char *path, char *bytes, struct weir_error *error)
{
    WEIR_CLOSE int fd = strcmp(path, "-") ? open(path, O_RDONLY | O_CLOEXEC) : dup(STDIN_FILENO);
    size_t size = 0;

    if (fd < 0)
        return weir_fail_errno(error, "cannot open it");
    for (ssize_t got; (got = read(fd, bytes + size, MAX_SIZE + 1 - size));) {
        if (got < 0)
            return weir_fail_errno(error, "cannot read it");
        if ((size += got) > MAX_SIZE)
            return weir_fail(error, EFBIG, "it is larger than the limit of %d MB", MAX_MEGABYTES);
    }
    return size ? (ssize_t)size : weir_fail(error, EINVAL, "it is empty");
}

static int parse(weir_seccomp_stack *stack, char *bytes, size_t size, const char *path,
                 const struct weir_seccomp_target *target, struct weir_error *error)
{
    struct weir_seccomp_filter raw = {.code = (void *)bytes, .length = size / sizeof(*raw.code)};

    /* The second byte of every instruction is zero, and no byte of JSON is. */
    if (strlen(bytes) == size) {
        const char *text = bytes + (starts_with(bytes, UTF8_MARK) ? strlen(UTF8_MARK) : 0);

        return weir_seccomp_oci_read(stack, text, path, target, error);
    }
    if (starts_with(bytes, "\xff\xfe") || starts_with(bytes, "\xfe\xff"))
        return weir_fail(error, EINVAL, "it is UTF-16 text; save the profile as UTF-8");
    if (size % sizeof(*raw.code))
        return weir_fail(error, EINVAL, "not a raw filter: its %zu bytes are no multiple of 8",
                         size);
    return weir_seccomp_stack_push(stack, &raw, error);
}

int weir_seccomp_file_read(weir_seccomp_stack *stack, const char *path,
                           const struct weir_seccomp_target *target, struct weir_error *error)
{
    WEIR_FREE char *bytes = calloc(MAX_SIZE + 1, 1);
    struct weir_error cause = {"out of memory"};
    ssize_t result = bytes ? read_all(path, bytes, &cause) : -ENOMEM;

    if (result >= 0)
        result = parse(stack, bytes, result, path, target, &cause);
    return result < 0 ? weir_fail(error, (int)-result, "%s: %s", path, cause.text) : 0;
}
