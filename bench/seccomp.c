// SPDX-License-Identifier: GPL-2.0-only
/* For each byte on standard input, makes a burst of one call and prints the nanoseconds of each. */
#include <stdio.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define CALLS 20000

static double now(void)
{
    struct timespec time;

    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec * 1e9 + (double)time.tv_nsec;
}

int main(void)
{
    /* personality(0xffffffff) only reads, and Docker's profile looks at its argument. */
    for (int kind; (kind = getchar()) != EOF;) {
        long nr = kind == 'g' ? SYS_getpid : SYS_personality;
        double start = now();

        for (int i = 0; i < CALLS; i++) {
            if (syscall(nr, 0xffffffffUL) < 0)
                return 1;
        }
        printf("%.2f\n", (now() - start) / CALLS);
        fflush(stdout);
    }
    return 0;
}
