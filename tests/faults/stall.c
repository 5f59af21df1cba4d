// SPDX-License-Identifier: GPL-2.0-only
/* For LD_PRELOAD: a disk on which no sync ends for as long as the file STALL_FILE exists. The name
 * of each file that waits is appended to that one. */
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

static int stall(long call, int fd)
{
    const char *path = getenv("STALL_FILE");
    int notes = path ? open(path, O_WRONLY | O_APPEND | O_CLOEXEC) : -1;
    char link[64], name[PATH_MAX];

    if (notes >= 0) {
        snprintf(link, sizeof(link), "/proc/self/fd/%d", fd);
        dprintf(notes, "%.*s\n", (int)readlink(link, name, sizeof(name)), name);
        close(notes);
        while (access(path, F_OK) == 0)
            usleep(10000);
    }
    return (int)syscall(call, fd);
}

__attribute__((visibility("default"))) int fsync(int fd)
{
    return stall(SYS_fsync, fd);
}

__attribute__((visibility("default"))) int fdatasync(int fildes)
{
    return stall(SYS_fdatasync, fildes);
}
