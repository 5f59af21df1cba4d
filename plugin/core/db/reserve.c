// SPDX-License-Identifier: GPL-2.0-only
#include "core/db/reserve.h"

#include <fcntl.h>
#include <limits.h>

#define SLICE ((off_t)256 << 10)
#define WHOLE (WEIR_RESERVE_SLICES * SLICE)

static off_t measure(const char *state_dir, char path[PATH_MAX])
{
    struct stat info;

    snprintf(path, PATH_MAX, "%.4000s/reserve", state_dir);
    return stat(path, &info) < 0 ? 0 : info.st_size;
}

int weir_reserve_fill(const char *state_dir, struct weir_error *error)
{
    char path[PATH_MAX];
    off_t size = measure(state_dir, path);

    if (size >= WHOLE)
        return 0;

    WEIR_CLOSE int fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);

    while (fd >= 0 && size < WHOLE && !(errno = posix_fallocate(fd, size, SLICE)))
        size += SLICE;
    return size < WHOLE / 2 ? weir_fail_errno(error, "%s", state_dir) : 0;
}

bool weir_reserve_spend(const char *state_dir)
{
    char path[PATH_MAX];
    off_t size = measure(state_dir, path);

    return size && truncate(path, WEIR_MAX(size - SLICE, 0)) == 0;
}
