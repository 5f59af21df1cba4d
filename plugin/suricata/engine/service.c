// SPDX-License-Identifier: GPL-2.0-only
#include "suricata/engine/service.h"

#include "core/log.h"
#include "core/rundir.h"
#include "core/status.h"
#include "suricata/engine/copy_mode.h"
#include "suricata/engine/plugin.h"
#include "suricata/engine/report.h"
#include "suricata/link/thread.h"
#include "suricata/offload/pause.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/eventfd.h>

#define REFRESH_MS 1000
/* While Suricata opens its sockets. */
#define EAGER_MS 20
#define EAGER_SECONDS 10

static int listener = -1;
static int run_dir = -1;
static int stop_fd = -1;
static pthread_t thread;

static bool is_paused_to_measure(void)
{
    WEIR_CLOSE int fd =
        openat(run_dir, WEIR_MEASURE_FILE, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    struct flock lock = {.l_type = F_RDLCK, .l_start = WEIR_MEASURE_PAUSED_BYTE, .l_len = 1};

    return fd >= 0 && fcntl(fd, F_OFD_GETLK, &lock) == 0 && lock.l_type == F_WRLCK;
}

static void follow_pause(void)
{
    static bool was_asked;
    bool asked = run_dir >= 0 && faccessat(run_dir, WEIR_PAUSE_FILE, F_OK, AT_EACCESS) == 0;
    bool paused = asked || (run_dir >= 0 && is_paused_to_measure());

    if (paused != weir_is_paused())
        WEIR_WRITE(weir_plugin.kernel.control->paused, paused);
    /* A measurement's turns would flood the log. */
    if (asked != was_asked)
        weir_log(WEIR_LOG_NOTICE, "%s",
                 asked ? "offload is paused, until `weir offload resume`" : "offload has resumed");
    was_asked = asked;
}

void weir_service_listen(void)
{
    struct weir_error error;

    listener = weir_status_listen(weir_plugin.settings.run_dir, "suricata", &error);
    if (listener < 0)
        weir_log(WEIR_LOG_WARNING, "`weir status` will not see this Suricata: %s", error.text);
    run_dir = open(weir_plugin.settings.run_dir, O_PATH | O_DIRECTORY | O_CLOEXEC);
    follow_pause();
}

static void *serve(void *unused)
{
    struct pollfd fds[] = {{.fd = stop_fd, .events = POLLIN}, {.fd = listener, .events = POLLIN}};
    double eager_until = weir_monotonic_seconds() + EAGER_SECONDS;
    int pace = weir_plugin.kernel.copy_fd >= 0 ? WEIR_COPY_RENEW_MS : REFRESH_MS;
    bool was_complete = false;

    while (!fds[0].revents) {
        bool complete = weir_interfaces_refresh(&weir_plugin.interfaces, &weir_plugin.kernel);
        /* The workers of one interface open their sockets one after another. */
        bool eager = !(complete && was_complete) && weir_monotonic_seconds() < eager_until;

        was_complete = complete;
        weir_plugin.interfaces.settled |= complete || !eager;
        weir_copy_mode_renew();
        follow_pause();
        if (fds[1].revents) {
            json_t *status = weir_status();

            weir_status_answer(listener, status);
            json_decref(status);
        }
        poll(fds, WEIR_COUNT(fds), eager ? EAGER_MS : pace);
    }
    return NULL;
}

int weir_service_start(struct weir_error *error)
{
    stop_fd = eventfd(0, EFD_CLOEXEC);
    if (stop_fd < 0)
        return weir_fail_errno(error, "cannot start a thread");

    int result = weir_thread_start(&thread, "weir", serve, error);

    if (result < 0)
        close(weir_take_fd(&stop_fd));
    return result;
}

void weir_service_stop(void)
{
    if (stop_fd >= 0) {
        eventfd_write(stop_fd, 1);
        pthread_join(thread, NULL);
        close(weir_take_fd(&stop_fd));
        weir_interfaces_detach(&weir_plugin.interfaces, &weir_plugin.kernel);
    }
    if (listener >= 0)
        weir_rundir_close(weir_take_fd(&listener));
}
