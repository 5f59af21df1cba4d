// SPDX-License-Identifier: GPL-2.0-only
#include "cli/seccomp.h"
#include "parts/seccomp/file.h"
#include "parts/seccomp/text.h"
#include "parts/seccomp/verdict.h"

#include <sys/syscall.h>

static const char help[] =
    "Usage: weir seccomp run [OPTION...] EXE-OR-FILE... -- COMMAND [ARGUMENT...]\n\n"
    "Runs a command under the filter of a program's learned profile, of an OCI or Docker\n"
    "profile, or under a raw filter. Several are stacked. The exit status is the "
    "command's.\n\n" WEIR_SECCOMP_EXPORT_HELP WEIR_SECCOMP_CAPS_HELP WEIR_SECCOMP_CONFIG_HELP;

/* Under the filters weir may be unable to say what went wrong, so it looks ahead. */
static int check_call(weir_seccomp_stack stack, size_t installed, uint32_t nr,
                      const struct weir_seccomp_target *target, struct weir_error *error)
{
    struct weir_seccomp_call call = {target->arch, nr};
    struct weir_seccomp_verdict verdict;
    int result;

    stack.count = installed;
    result = weir_seccomp_judge(&verdict, &stack, call, target->kernel, error);
    if (!result && verdict.kind == WEIR_SECCOMP_DENIED)
        return weir_fail(
            error, EPERM, "the filter denies %s (%s), without which the command cannot start",
            weir_seccomp_name(call).text, weir_seccomp_action_text(verdict.outcome.mildest).text);
    return result;
}

/* Returns only if it fails. */
static int execute(const weir_seccomp_stack *stack, const struct weir_seccomp_target *target,
                   char **command, struct weir_error *error)
{
    WEIR_FREE char *path = weir_seccomp_find_program(command[0]);

    if (!path)
        return weir_fail(error, ENOENT, "%s: there is no such program", command[0]);
    if (check_call(*stack, stack->count - 1, SYS_seccomp, target, error) < 0 ||
        check_call(*stack, stack->count, SYS_execve, target, error) < 0 ||
        weir_seccomp_stack_install(stack, error) < 0)
        return -EPERM;
    execv(path, command);
    return weir_fail_errno(error, "cannot run %s", path);
}

static int run(const struct weir_seccomp_options *options, char **command)
{
    WEIR_SECCOMP_STACK stack = {0};
    struct weir_error error;
    int status = options->count && command[0] ? weir_seccomp_cli_stack(&stack, options)
                                              : weir_cli_usage(help, false);

    if (status)
        return status;
    execute(&stack, &options->target, command, &error);
    return weir_cli_fail(&error);
}

const struct weir_seccomp_command weir_seccomp_run = {
    help, "allow children deny image log cap-add cap-drop", true, run};
