// SPDX-License-Identifier: GPL-2.0-only
/* weir seccomp: the filters that the operands stand for. */
#include "cli/seccomp.h"
#include "core/log.h"
#include "parts/seccomp/file.h"

int weir_seccomp_cli_learned(struct weir_seccomp_learned *learned,
                             const struct weir_seccomp_options *options, const char *program)
{
    WEIR_SETTINGS(settings);
    struct weir_error error;

    if (weir_cli_settings(&settings, options->config) < 0)
        return WEIR_EXIT_FAILED;
    if (weir_seccomp_learned_read(learned, settings.state_dir, program,
                                  options->has_image ? &options->image : NULL, options->children,
                                  &error) < 0)
        return weir_cli_fail(&error);
    return WEIR_EXIT_DONE;
}

static int push_learned(weir_seccomp_stack *stack, const struct weir_seccomp_options *options,
                        const char *program)
{
    WEIR_SECCOMP_LEARNED learned = {0};
    struct weir_seccomp_export export = options->export;
    struct weir_error error;
    int status = weir_seccomp_cli_learned(&learned, options, program);

    export.format = WEIR_SECCOMP_RAW;
    if (!status &&
        weir_seccomp_export_filter(stack, &export, &learned, &options->target, &error) < 0)
        return weir_cli_fail(&error);
    return status;
}

/* Whoever asks for a trial must not get a file's filter enforced instead. */
static int check_options(const struct weir_seccomp_options *options)
{
    for (int i = 0; i < options->count; i++) {
        if (weir_seccomp_is_program(options->operands[i]))
            return WEIR_EXIT_DONE;
    }
    if (!options->shaped && (options->learned || (!options->children && !options->has_image)))
        return WEIR_EXIT_DONE;
    weir_log(WEIR_LOG_WARNING,
             "--image, --children, --allow, --deny and --log apply to a program's learned "
             "profile, not to a file");
    return WEIR_EXIT_USAGE;
}

int weir_seccomp_cli_stack(weir_seccomp_stack *stack, const struct weir_seccomp_options *options)
{
    struct weir_seccomp_target target = options->target;
    struct weir_error error;
    int status = check_options(options);

    target.arch = weir_seccomp_arch_main(options->arch);
    for (int i = 0; !status && i < options->count; i++) {
        const char *operand = options->operands[i];

        if (weir_seccomp_is_program(operand))
            status = push_learned(stack, options, operand);
        else if (weir_seccomp_file_read(stack, operand, &target, &error) < 0)
            status = weir_cli_fail(&error);
    }
    return status;
}
