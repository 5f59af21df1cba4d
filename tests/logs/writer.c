// SPDX-License-Identifier: GPL-2.0-only
/*
 * writer CHANNEL FLAGS BUFFER-SIZE SCENE THREADS COUNT: an application that uses libweirlog.
 * Each thread sends "PID.THREAD NUMBER FILLING", with a filling that follows from the number.
 */
#include "libweirlog/weirlog.h"

#include <assert.h>
#include <errno.h>
#include <inttypes.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define MAX_THREADS 64

static struct weirlog *writer;
static long thread_count, count;
static atomic_int next_thread;
static pthread_barrier_t all_done;

static void require(int condition)
{
    assert(condition);
}

static void *write_all(void *unused)
{
    int thread = next_thread++, pid = getpid();
    char text[256];

    for (long number = 0; number < count; number++) {
        int length = snprintf(text, sizeof(text), "%d.%d %ld ", pid, thread, number);

        memset(text + length, (int)('a' + number % 26), number % 200);
        errno = EDOM;
        require(weirlog_write(writer, text, length + number % 200) == 0);
        require(errno == EDOM);
    }
    return NULL;
}

/* A thread that starts late would else take over the ring of one that has ended. */
static void *write_and_stay(void *unused)
{
    write_all(NULL);
    pthread_barrier_wait(&all_done);
    return NULL;
}

static void write_together(void)
{
    pthread_t threads[MAX_THREADS];
    const long started = thread_count;

    require(pthread_barrier_init(&all_done, NULL, started) == 0);
    for (long i = 0; i < started; i++)
        require(pthread_create(&threads[i], NULL, write_and_stay, NULL) == 0);
    for (long i = 0; i < started; i++)
        pthread_join(threads[i], NULL);
}

static void write_in_turn(void)
{
    pthread_t thread;

    for (long i = 0; i < thread_count; i++) {
        require(pthread_create(&thread, NULL, write_all, NULL) == 0);
        pthread_join(thread, NULL);
    }
}

static void write_in_children(void)
{
    int status;

    write_all(NULL);
    for (long i = 0; i < thread_count; i++) {
        if (fork() == 0) {
            write_all(NULL);
            require(weirlog_flush(writer, -1) == 0);
            _exit(0);
        }
        write_all(NULL);
    }
    while (wait(&status) > 0)
        require(status == 0);
}

static void write_at_exit(void)
{
    write_all(NULL);
}

static void end_abruptly(const char *scene)
{
    write_all(NULL);
    if (!strcmp(scene, "killed"))
        raise(SIGKILL);
    if (!strcmp(scene, "daemon")) {
        require(daemon(1, 1) == 0);
        write_all(NULL);
    } else {
        require(atexit(write_at_exit) == 0);
    }
    exit(0);
}

int main(int argc, char **argv)
{
    require(argc == 7);

    const char *scene = argv[4];

    thread_count = strtol(argv[5], NULL, 10);
    count = strtol(argv[6], NULL, 10);
    require(weirlog_open(&writer, argv[1], strtol(argv[2], NULL, 10), strtol(argv[3], NULL, 10)) ==
            0);
    if (!strcmp(scene, "together"))
        write_together();
    else if (!strcmp(scene, "in-turn"))
        write_in_turn();
    else if (!strcmp(scene, "children"))
        write_in_children();
    else
        end_abruptly(scene);
    require(weirlog_flush(writer, -1) == 0);
    printf("%" PRIu64 "\n", weirlog_lost(writer));
    weirlog_close(writer);
    return 0;
}
