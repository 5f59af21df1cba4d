// SPDX-License-Identifier: GPL-2.0-only
#include "parts/ban/schedule.h"

#include "core/log.h"
#include "parts/ban/list_state.h"

#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/wait.h>

/* After a refresh that could not even note its failure, which leaves the list due. */
#define PAUSE_SECONDS 60

static void forget(struct weir_ban_schedule *schedule)
{
    weir_ban_settings_free(&schedule->settings);
    weir_address_list_free(&schedule->spared);
    weir_address_set_free(&schedule->seen);
}

void weir_ban_schedule_take(struct weir_ban_schedule *schedule, const struct weir_settings *all)
{
    struct weir_error ignored;

    forget(schedule);
    schedule->all = all;
    schedule->resolve_at = schedule->lists_at = 0;
    weir_ban_settings_read(all, &schedule->settings, &ignored);
    weir_ban_list_spared(all, &schedule->spared);
    weir_address_set_fill(&schedule->seen, &schedule->spared, NULL, &ignored);
}

/* list is NULL for the allow list. Returns 0 after a failure. */
static pid_t spawn_refresh(const char *config, const char *list)
{
    const char *words[] = {"weir", "-c", config, "ban", "refresh", "--scheduled", "--", list, NULL};
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    sigset_t none, all;
    pid_t pid = 0;

    words[6] = list ? "--" : "--allow";
    sigemptyset(&none);
    sigfillset(&all);
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    posix_spawn_file_actions_adddup2(&actions, STDERR_FILENO, STDOUT_FILENO);
    posix_spawn_file_actions_addclosefrom_np(&actions, STDERR_FILENO + 1);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setsigdefault(&attributes, &all);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);

    int code =
        posix_spawn(&pid, "/proc/self/exe", &actions, &attributes, (char *const *)words, environ);

    posix_spawn_file_actions_destroy(&actions);
    posix_spawnattr_destroy(&attributes);
    if (code)
        weir_log(WEIR_LOG_WARNING, "cannot run `weir ban refresh`: %s", strerror(code));
    return code ? 0 : pid;
}

static void follow_allowed(struct weir_ban_schedule *schedule)
{
    struct weir_error ignored;

    if (schedule->allow_pid && !waitpid(schedule->allow_pid, NULL, WNOHANG))
        return;
    schedule->allow_pid = 0;
    if (weir_address_set_is_stale(&schedule->seen, &schedule->spared, NULL))
        weir_address_set_fill(&schedule->seen, &schedule->spared, NULL, &ignored);
    else if (!json_object_size(schedule->seen.names) ||
             weir_monotonic_seconds() < schedule->resolve_at)
        return;
    schedule->resolve_at = weir_monotonic_seconds() + (double)schedule->settings.resolve_ms / 1000;
    schedule->allow_pid = spawn_refresh(schedule->all->config, NULL);
}

static void follow_lists(struct weir_ban_schedule *schedule)
{
    const struct weir_lists *lists = &schedule->settings.lists;
    int status = 0;

    if (schedule->list_pid && !waitpid(schedule->list_pid, &status, WNOHANG))
        return;
    schedule->list_pid = 0;
    if (status)
        schedule->lists_at = weir_monotonic_seconds() + PAUSE_SECONDS;

    const struct weir_list_settings *due =
        weir_monotonic_seconds() < schedule->lists_at
            ? NULL
            : weir_lists_find_due(schedule->all->state_dir, lists, schedule->next_list);

    if (!due)
        return;
    schedule->next_list = due - lists->items + 1;
    if (!(schedule->list_pid = spawn_refresh(schedule->all->config, due->name)))
        schedule->lists_at = weir_monotonic_seconds() + PAUSE_SECONDS;
}

void weir_ban_schedule_tick(struct weir_ban_schedule *schedule)
{
    follow_allowed(schedule);
    follow_lists(schedule);
}

static void end(pid_t pid)
{
    if (pid && kill(pid, SIGKILL) == 0)
        TEMP_FAILURE_RETRY(waitpid(pid, NULL, 0));
}

void weir_ban_schedule_stop(struct weir_ban_schedule *schedule)
{
    end(schedule->allow_pid);
    end(schedule->list_pid);
    forget(schedule);
}
