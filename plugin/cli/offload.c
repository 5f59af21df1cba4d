// SPDX-License-Identifier: GPL-2.0-only
#include "cli/ask.h"
#include "cli/cli.h"
#include "core/log.h"
#include "suricata/offload/pause.h"

#include <fcntl.h>
#include <string.h>

static const char help[] =
    "Usage: weir offload pause|resume [-c FILE]\n\n"
    "In a pause, Suricata gets every packet. It holds for each Suricata with this run-dir, also\n"
    "for one that starts later, until `weir offload resume` or a reboot.\n\n"
    "  -c FILE   the weir.yaml or suricata.yaml that names run-dir\n";

static int remove_file(const char *run_dir, const char *name, struct weir_error *error)
{
    char path[PATH_MAX + NAME_MAX];

    snprintf(path, sizeof(path), "%s/%s", run_dir, name);
    return unlink(path) < 0 && errno != ENOENT ? weir_fail_errno(error, "%s", path) : 0;
}

static int set_pause(const char *run_dir, bool paused, struct weir_error *error)
{
    char path[PATH_MAX + sizeof("/" WEIR_PAUSE_FILE)];

    if (!paused)
        return remove_file(run_dir, WEIR_PAUSE_FILE, error)
                   ?: remove_file(run_dir, WEIR_MEASURE_FILE, error);
    snprintf(path, sizeof(path), "%s/" WEIR_PAUSE_FILE, run_dir);

    WEIR_CLOSE int fd = weir_make_folders(run_dir, 0755) < 0
                            ? -1
                            : open(path, O_WRONLY | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0644);

    return fd < 0 ? weir_fail_errno(error, "%s", path) : 0;
}

/* Asking for a plugin's status makes it look at once. */
static int confirm(const char *run_dir, bool paused, struct weir_error *error)
{
    json_auto_t *statuses = json_array();
    int result = weir_ask_parts(run_dir, WEIR_ANSWER_SECONDS, statuses, error);
    const json_t *status;
    size_t i, count = 0;

    json_array_foreach (statuses, i, status) {
        const json_t *state = json_object_get(status, "paused");
        long long pid = json_integer_value(json_object_get(status, "pid"));

        if (weir_status_is_of(status, "unknown"))
            result = weir_fail(error, ETIMEDOUT, "a process in %s does not answer", run_dir);
        if (!weir_status_is_of(status, "offload") || !state)
            continue;
        count++;
        if (json_is_true(state) == paused)
            weir_print_line("offload in process %lld: %s", pid, paused ? "paused" : "on");
        else
            result = weir_fail(error, EIO, "process %lld has not followed; may its user enter %s?",
                               pid, run_dir);
    }
    if (!result && !count)
        weir_log(WEIR_LOG_NOTICE, "no offload runs now; this holds for the next that starts");
    return result;
}

static int command(const char *config, int argc, char **argv)
{
    bool paused = !strcmp(argv[0], "pause");
    WEIR_SETTINGS(settings);
    struct weir_error error;
    int status = weir_cli_parse(&(struct weir_syntax){.help = help}, &config, argc, argv);

    if (status >= 0)
        return status;

    int result = weir_cli_settings(&settings, config);

    /* A setting that was spoilt since Suricata's start must not keep anyone from pausing. */
    if (result < 0 && result != -EINVAL)
        return WEIR_EXIT_FAILED;
    if (set_pause(settings.run_dir, paused, &error) < 0 ||
        confirm(settings.run_dir, paused, &error) < 0)
        return weir_cli_fail(&error);
    return WEIR_EXIT_DONE;
}

int weir_command_offload(const char *config, int argc, char **argv)
{
    static const struct weir_subcommand table[] = {
        {"pause", command, "Give Suricata every packet, with no restart"},
        {"resume", command, "Skip packets again"},
        {"measure", weir_command_python, "Compare the CPU for each packet, on and paused"},
    };

    return weir_cli_dispatch(table, WEIR_COUNT(table), config, argc, argv);
}
