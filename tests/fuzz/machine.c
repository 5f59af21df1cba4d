// SPDX-License-Identifier: GPL-2.0-only
/* Stands in for the machine, through the linker's --wrap: an input reaches no file outside the
 * scratch folder and no name service, and takes the same path wherever and whenever it runs. */
#include "fuzz.h"

#include <arpa/inet.h>
#include <grp.h>
#include <limits.h>
#include <netdb.h>
#include <pwd.h>
#include <sys/utsname.h>
#include <time.h>

FILE *__real_fopen(const char *path, const char *mode);

static bool is_outside(const char *path)
{
    errno = ENOENT;
    return strncmp(path, SCRATCH "/", strlen(SCRATCH "/")) != 0 || strstr(path, "..");
}

/* weir opens all files with "e", and libFuzzer none. */
FILE *__wrap_fopen(const char *path, const char *mode)
{
    return strchr(mode, 'e') && is_outside(path) ? NULL : __real_fopen(path, mode);
}

char *__wrap_realpath(const char *path, char *real)
{
    if (is_outside(path) || strlen(path) >= PATH_MAX)
        return NULL;
    return real ? memcpy(real, path, strlen(path) + 1) : strdup(path);
}

int __wrap_fdatasync(int fd)
{
    return 0;
}

time_t __wrap_time(time_t *now)
{
    return now ? *now = NOW : NOW;
}

int __wrap_clock_gettime(clockid_t clock, struct timespec *now)
{
    *now = (struct timespec){.tv_sec = NOW};
    return 0;
}

ssize_t __wrap_getrandom(void *bytes, size_t size, unsigned flags)
{
    for (size_t i = 0; i < size; i++)
        ((uint8_t *)bytes)[i] = 151 * i + 7;
    return (ssize_t)size;
}

void __wrap_arc4random_buf(void *bytes, size_t size)
{
    __wrap_getrandom(bytes, size, 0);
}

uint32_t __wrap_arc4random(void)
{
    return UINT32_MAX / 3;
}

int __wrap_gethostname(char *name, size_t size)
{
    snprintf(name, size, "gate");
    return 0;
}

struct passwd *__wrap_getpwnam(const char *name)
{
    static struct passwd user = {.pw_name = "weir", .pw_uid = 900, .pw_gid = 900};

    return strcmp(name, user.pw_name) ? NULL : &user;
}

struct passwd *__wrap_getpwuid(uid_t uid)
{
    return uid == 900 ? __wrap_getpwnam("weir") : NULL;
}

/* So that root and other users take the same path. */
int __wrap_chown(const char *path, uid_t user, gid_t group)
{
    return 0;
}

int __wrap_fchownat(int folder, const char *path, uid_t user, gid_t group, int flags)
{
    return 0;
}

int __wrap_uname(struct utsname *system)
{
    *system = (struct utsname){.sysname = "Linux", .release = "6.1.0", .machine = "x86_64"};
    return 0;
}

struct group *__wrap_getgrnam(const char *name)
{
    static struct group group = {.gr_name = "adm", .gr_gid = 4};

    return strcmp(name, group.gr_name) ? NULL : &group;
}

int __wrap_getservbyname_r(const char *name, const char *protocol, struct servent *service,
                           char *buffer, size_t size, struct servent **found)
{
    static const char *const names[] = {
        [20] = "ftp-data", [22] = "ssh", [80] = "http", [443] = "https"};

    *found = NULL;
    for (size_t port = 0; port < WEIR_COUNT(names) && !*found; port++) {
        service->s_port = htons(port);
        *found = names[port] && !strcmp(name, names[port]) ? service : NULL;
    }
    return 0;
}
