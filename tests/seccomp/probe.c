// SPDX-License-Identifier: GPL-2.0-only
/*
 * Asks the real kernel about raw filters, and shares no code with weir.
 *   probe accepts FILE...  prints for each whether the kernel takes it
 *   probe hold FILE...     installs them, prints a line, and waits for standard input to end
 *   probe calls FILE...    makes each call on standard input, in a child that has installed them:
 *                          "BITS NR ARG..." gives the call's result, or "signal N"
 */
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define MAX_TRIALS 8192
#define REFUSED 3

struct trial {
    unsigned long bits, nr, args[6];
    long result;
    int signal;
};

struct shared {
    volatile size_t next;
    size_t count;
    struct trial trials[MAX_TRIALS];
};

static struct sock_fprog read_filter(const char *path)
{
    struct sock_filter *code = calloc(2 * BPF_MAXINSNS, sizeof(*code));
    FILE *file = fopen(path, "re");
    struct sock_fprog program = {.filter = code};

    if (!code || !file)
        abort();
    program.len = fread(code, sizeof(*code), 2 * BPF_MAXINSNS, file);
    fclose(file);
    return program;
}

static void install(const struct sock_fprog *filters, int count)
{
    for (int i = 0; i < count; i++) {
        if (syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, &filters[i]) != 0)
            _exit(REFUSED);
    }
}

static long call(const struct trial *trial)
{
    const unsigned long *args = trial->args;
    long result;

#ifdef __x86_64__
    if (trial->bits == 32) {
        __asm__ volatile("int $0x80"
                         : "=a"(result)
                         : "a"(trial->nr), "b"(args[0]), "c"(args[1]), "d"(args[2]), "S"(args[3]),
                           "D"(args[4])
                         : "memory", "r8", "r9", "r10", "r11");
        return (int)result;
    }
#endif
    result = syscall((long)trial->nr, args[0], args[1], args[2], args[3], args[4], args[5]);
    return result < 0 ? -errno : result;
}

/* Returns the status of a child that goes on with the trials until one kills it. */
static int try_in_child(struct shared *shared, const struct sock_fprog *filters, int count)
{
    pid_t child = fork();
    int status;

    if (!child) {
        install(filters, count);
        for (; shared->next < shared->count; shared->next++)
            shared->trials[shared->next].result = call(&shared->trials[shared->next]);
        _exit(0);
    }
    if (child < 0 || waitpid(child, &status, 0) != child)
        abort();
    return status;
}

static void read_trials(struct shared *shared)
{
    char line[256];

    while (shared->count < MAX_TRIALS && fgets(line, sizeof(line), stdin)) {
        struct trial *trial = &shared->trials[shared->count++];
        char *rest = line;

        trial->bits = strtoul(rest, &rest, 0);
        trial->nr = strtoul(rest, &rest, 0);
        for (size_t i = 0; i < 6; i++)
            trial->args[i] = strtoul(rest, &rest, 0);
    }
}

static int make_calls(struct shared *shared, const struct sock_fprog *filters, int count)
{
    read_trials(shared);
    while (shared->next < shared->count) {
        int status = try_in_child(shared, filters, count);

        if (WIFEXITED(status) && WEXITSTATUS(status))
            return WEXITSTATUS(status);
        if (shared->next < shared->count)
            shared->trials[shared->next++].signal = WTERMSIG(status);
    }
    for (const struct trial *trial = shared->trials; trial < shared->trials + shared->count;
         trial++) {
        if (trial->signal)
            printf("signal %d\n", trial->signal);
        else
            printf("%ld\n", trial->result);
    }
    return 0;
}

static int hold(const struct sock_fprog *filters, int count)
{
    char byte;

    install(filters, count);
    _exit(write(STDOUT_FILENO, "\n", 1) != 1 || read(STDIN_FILENO, &byte, 1) != 0);
}

int main(int argc, char **argv)
{
    struct shared *shared =
        mmap(NULL, sizeof(*shared), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    struct sock_fprog *filters = calloc(argc, sizeof(*filters));
    int count = argc - 2;

    if (count < 0 || shared == MAP_FAILED || !filters)
        return 2;
    prctl(PR_SET_DUMPABLE, 0);
    for (int i = 0; i < count; i++)
        filters[i] = read_filter(argv[i + 2]);
    if (!strcmp(argv[1], "hold"))
        return hold(filters, count);
    if (!strcmp(argv[1], "calls"))
        return make_calls(shared, filters, count);
    for (int i = 0; i < count; i++) {
        int status = try_in_child(shared, &filters[i], 1);

        puts(WIFEXITED(status) && WEXITSTATUS(status) == REFUSED ? "no" : "yes");
    }
    return 0;
}
