// SPDX-License-Identifier: GPL-2.0-only
#include "worker/pool.h"

#include <pthread.h>

struct weir_pool {
    pthread_mutex_t lock;
    pthread_cond_t posted, finished;
    weir_pool_task *run;
    void *context;
    size_t tasks, taken, done;
    size_t numbered; /* threads that have taken their number */
};

/* With the lock held. */
static void work(struct weir_pool *pool, size_t thread)
{
    while (pool->taken < pool->tasks) {
        size_t task = pool->taken++;

        pthread_mutex_unlock(&pool->lock);
        pool->run(pool->context, task, thread);
        pthread_mutex_lock(&pool->lock);
        if (++pool->done == pool->tasks)
            pthread_cond_signal(&pool->finished);
    }
}

static void *serve(void *data)
{
    struct weir_pool *pool = data;

    pthread_mutex_lock(&pool->lock);
    for (size_t thread = ++pool->numbered;;) {
        work(pool, thread);
        pthread_cond_wait(&pool->posted, &pool->lock);
    }
    return NULL;
}

struct weir_pool *weir_pool_new(size_t threads)
{
    struct weir_pool *pool = calloc(1, sizeof(*pool));
    pthread_t thread;

    if (!pool)
        return NULL;
    pthread_mutex_init(&pool->lock, NULL);
    pthread_cond_init(&pool->posted, NULL);
    pthread_cond_init(&pool->finished, NULL);
    /* If the system allows fewer threads, those do the work. */
    for (size_t i = 1; i < threads && !pthread_create(&thread, NULL, serve, pool); i++)
        pthread_detach(thread);
    return pool;
}

void weir_pool_run(struct weir_pool *pool, size_t tasks, weir_pool_task *run, void *context)
{
    pthread_mutex_lock(&pool->lock);
    pool->run = run;
    pool->context = context;
    pool->tasks = tasks;
    pool->taken = pool->done = 0;
    for (size_t i = 1; i < tasks && i <= pool->numbered; i++)
        pthread_cond_signal(&pool->posted);
    work(pool, 0);
    while (pool->done < tasks)
        pthread_cond_wait(&pool->finished, &pool->lock);
    pthread_mutex_unlock(&pool->lock);
}
