/* SPDX-License-Identifier: GPL-2.0-only */
/* A thread pool, in which the calling thread works too. */
#pragma once

#include "core/util.h"

/* The caller is thread 0. */
typedef void weir_pool_task(void *context, size_t task, size_t thread);

/* The pool lasts as long as the process. NULL if it cannot be made. */
struct weir_pool *weir_pool_new(size_t threads);

/* Returns when all tasks are done. */
void weir_pool_run(struct weir_pool *pool, size_t tasks, weir_pool_task *run, void *context);
