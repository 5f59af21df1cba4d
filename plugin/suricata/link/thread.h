/* SPDX-License-Identifier: GPL-2.0-only */
/* Starts a thread of the plugin's own inside Suricata. */
#pragma once

#include "core/util.h"

#include <pthread.h>
#include <signal.h>

/* Starts a thread that leaves all signals to Suricata's. */
static inline int weir_thread_start(pthread_t *thread, const char *name, void *(*run)(void *),
                                    struct weir_error *error)
{
    sigset_t all, before;

    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    errno = pthread_create(thread, NULL, run, NULL);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (errno)
        return weir_fail_errno(error, "cannot start a thread");
    pthread_setname_np(*thread, name);
    return 0;
}
