// SPDX-License-Identifier: GPL-2.0-only
/* Ordinary programs for the host detector to watch; the first argument picks one. */
#include <fcntl.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

/* The thesis's example, as on a terminal: with an argument, it writes one line more. */
static int hello(const char *argument)
{
    setvbuf(stdout, NULL, _IOLBF, 0);
    if (argument)
        puts("Oops!");
    return puts("Hello world!") < 0;
}

/* The request "!COMMAND" stands for a break-in that binds a shell to the connection. */
static _Noreturn void answer(int client)
{
    char request[512] = "";
    struct stat page;

    if (read(client, request, sizeof(request) - 1) > 0 && *request == '!') {
        for (int fd = 0; fd < 3; fd++)
            dup2(client, fd);
        setsid();
        execl("/bin/sh", "sh", "-c", request + 1, NULL);
    }
    _exit(stat("/", &page) || write(client, "page\n", 5) != 5);
}

static int serve(const char *path)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    int listener = socket(AF_UNIX, SOCK_STREAM, 0), client;

    snprintf(address.sun_path, sizeof(address.sun_path), "%s", path);
    if (listener < 0 || bind(listener, &address, sizeof(address)) || listen(listener, 8))
        return 1;
    while ((client = accept(listener, NULL, NULL)) >= 0) {
        if (!fork())
            answer(client);
        wait(NULL);
        close(client);
    }
    return 1;
}

static sigjmp_buf landing;
static volatile sig_atomic_t handled;

/* NOLINTBEGIN(bugprone-signal-handler,cert-msc54-cpp,cert-sig30-c) */
static void on_signal(int number)
{
    if (number == SIGUSR1) {
        getuid();
        getgid();
    } else {
        geteuid();
    }
    getegid();
    handled++;
}

static void jump(int number)
{
    getegid();
    siglongjmp(landing, 1);
}
/* NOLINTEND(bugprone-signal-handler,cert-msc54-cpp,cert-sig30-c) */

static void handle(int number, void (*handler)(int), int flags)
{
    sigaction(number, &(struct sigaction){.sa_handler = handler, .sa_flags = flags}, NULL);
}

/* Eleven calls, the first of which blocks: one call more or less shifts every pair. */
static void *work(void *channel)
{
    const int *fds = channel;
    char byte;

    for (ssize_t size; (size = read(fds[0], &byte, 1));) {
        if (size < 0)
            continue;
        getppid();
        getpid();
        gettid();
        umask(022);
        getpgrp();
        getsid(0);
        getpriority(PRIO_PROCESS, 0);
        sched_yield();
        close(-1);
        if (write(fds[1], &byte, 1) != 1)
            break;
    }
    return NULL;
}

/* Passes its input through two threads, and at its end says how many signals came. */
static int relay(void)
{
    static char alternate[1 << 16];
    int middle[2], first[2] = {0}, second[2] = {[1] = 1};
    sigset_t all;
    pthread_t thread;

    sigaltstack(&(stack_t){.ss_sp = alternate, .ss_size = sizeof(alternate)}, NULL);
    handle(SIGUSR1, on_signal, SA_RESTART);
    handle(SIGUSR2, on_signal, SA_ONSTACK);
    if (pipe(middle))
        return 1;
    first[1] = middle[1];
    second[0] = middle[0];
    pthread_create(&thread, NULL, work, second);
    work(first);
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, NULL);
    dprintf(1, "%d\n", handled);
    _exit(0);
}

/* Leaves a handler by a jump, and then takes a signal in the middle of its usual calls. */
static int leap(const char *place)
{
    long at = strtol(place, NULL, 10);

    handle(SIGUSR2, jump, 0);
    handle(SIGUSR1, on_signal, 0);
    for (volatile int round = 0; round < at; round++) {
        if (!sigsetjmp(landing, 1))
            raise(SIGUSR2);
        getppid();
        raise(SIGUSR1);
        getpgrp();
    }
    return 0;
}

int main(int argc, char **argv)
{
    if (argc > 1 && !strcmp(argv[1], "hello"))
        return hello(argv[2]);
    if (argc > 1 && !strcmp(argv[1], "relay"))
        return relay();
    if (argc > 2 && !strcmp(argv[1], "leap"))
        return leap(argv[2]);
    return argc > 2 && !strcmp(argv[1], "serve") ? serve(argv[2]) : 2;
}
