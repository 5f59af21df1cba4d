// SPDX-License-Identifier: GPL-2.0-only
/* Preloaded, it moves a process's wall clock by SKEW seconds. libfaketime also moves the timers of
 * the monotonic clock, which then fail. */
#include <stdlib.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

__attribute__((visibility("default"))) int clock_gettime(clockid_t clock, struct timespec *now)
{
    const char *skew = getenv("SKEW");
    int result = (int)syscall(SYS_clock_gettime, clock, now);

    if (!result && skew && clock == CLOCK_REALTIME)
        now->tv_sec += strtol(skew, NULL, 10);
    return result;
}
