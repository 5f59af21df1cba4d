// SPDX-License-Identifier: GPL-2.0-only
#include "cli/cli.h"
#include "cli/list_reader.h"
#include "sources/readers.h"
#include "worker/worker.h"

static int jail_worker(const char *config, int argc, char **argv)
{
    return weir_jail_worker_main(weir_source_readers);
}

static const struct weir_subcommand commands[] = {
    {"status", weir_command_status, "show what runs, what it saved, and why something is off"},
    {"top", weir_command_python, "watch the offload, jails, bans and anomalies live"},
    {"metrics", weir_command_python, "print Prometheus metrics, or keep a file of them fresh"},
    {"doctor", weir_command_doctor, "check the machine and the settings, and say what to mend"},
    {"run", weir_command_run, "run the daemon: jails, bans and the host detector"},
    {"reload", weir_command_reload, "make the daemon read its settings again"},
    {"ban", weir_command_ban, "add, remove, list and check bans"},
    {"jail", weir_command_jail, "show the running jails, or try one on a log"},
    {"action", weir_command_action, "try an action, such as mail, that follows a ban"},
    {"log", weir_command_log, "send log messages to the jails, or read along"},
    {"host", weir_command_host, "show and steer the host detector"},
    {"seccomp", weir_command_seccomp, "explain seccomp filters, and export them from profiles"},
    {"import", weir_command_python, "convert Snort's rules or fail2ban's jails"},
    {"offload", weir_command_offload, "pause and resume the offload"},
    {"verify", weir_command_python, "compare Suricata with and without weir on a capture"},
    {"explain", weir_command_python, "name the rules and settings that hold the offload back"},
    {"peek", weir_command_peek, NULL},
    {"jail-worker", jail_worker, NULL},
    {"action-worker", weir_command_action_worker, NULL},
    {"list-reader", weir_command_list_reader, NULL},
};

int main(int argc, char **argv)
{
    return weir_cli_main(commands, WEIR_COUNT(commands), argc, argv);
}
