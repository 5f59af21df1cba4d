// SPDX-License-Identifier: GPL-2.0-only
#include "cli/seccomp.h"
#include "cli/seccomp_report.h"
#include "core/log.h"
#include "parts/seccomp/process.h"
#include "parts/seccomp/text.h"

static const char help[] =
    "Usage: weir seccomp explain [OPTION...] FILE...\n"
    "       weir seccomp explain [OPTION...] --pid N [FILE...]\n\n"
    "Shows for each call whether it is cached (the kernel's bitmap allows it and no filter\n"
    "runs), filtered or denied. A FILE is an OCI or Docker profile, a raw filter, or a program\n"
    "with a learned profile. Several are stacked, the oldest first.\n\n"
    "  --pid N          start from the filters of that process, which is stopped for a moment\n"
    "  --learned EXE    compare with the calls that EXE was seen to make\n"
    "  --children       and with those of the programs that it started\n"
    "  --image N        the profile of a container's EXE, as weir host profiles lists it\n"
    "  --arch ARCH      x86_64, x86, x32, aarch64, arm, or all of this machine's\n"
    "  --kernel X.Y     the kernel's version, if not this machine's\n" WEIR_SECCOMP_CAPS_HELP
    "  --listing        print the filters' instructions instead\n"
    "  --json           one object a line\n" WEIR_SECCOMP_CONFIG_HELP;

static void print_listing(const weir_seccomp_stack *stack, bool as_json)
{
    for (size_t i = 0; i < stack->count; i++) {
        if (!as_json)
            printf("%sfilter %zu\n", i ? "\n" : "", i + 1);
        for (size_t at = 0; at < stack->items[i].length; at++) {
            struct weir_seccomp_text code = weir_seccomp_instruction_text(&stack->items[i], at);
            json_auto_t *line = json_pack("{si si ss}", "filter", (int)i + 1, "instruction",
                                          (int)at, "code", code.text);

            if (as_json)
                weir_print_json(line);
            else
                printf("%6zu  %s\n", at, code.text);
        }
    }
}

static int judge_arch(struct weir_seccomp_report *report, const weir_seccomp_calls *used,
                      uint32_t kernel, struct weir_error *error)
{
    WEIR_SECCOMP_CALLS calls = {0};
    bool stored = weir_seccomp_calls_add_all(&calls, report->arch);
    int result = 0;

    /* A program may have made calls that have no name. */
    for (size_t i = 0; stored && i < used->count; i++) {
        if (used->items[i].arch == report->arch)
            stored = weir_seccomp_calls_add(&calls, used->items[i]);
    }
    if (!stored || !(report->rows = calloc(calls.count, sizeof(*report->rows))))
        return weir_fail(error, ENOMEM, "out of memory");
    for (; !result && report->count < calls.count; report->count++) {
        struct weir_seccomp_row *row = &report->rows[report->count];

        row->call = calls.items[report->count];
        row->used = weir_seccomp_calls_have(used, row->call);
        result = weir_seccomp_judge(&row->verdict, report->stack, row->call, kernel, error);
    }
    return result;
}

/* Text sums up the machine's other architectures too, since they are a way round a careless filter.
 */
static int report_arch(const struct weir_seccomp_options *options, const weir_seccomp_stack *stack,
                       const weir_seccomp_calls *used, const struct weir_seccomp_arch *arch)
{
    struct weir_seccomp_report report = {.stack = stack, .arch = arch, .learned = options->learned};
    bool wanted = options->all_arches || arch == options->arch;
    struct weir_error error;
    int result =
        wanted || !options->json ? judge_arch(&report, used, options->target.kernel, &error) : 0;

    if (!result && options->json)
        weir_seccomp_report_json(&report);
    else if (!result)
        weir_seccomp_report_text(&report, wanted);
    free(report.rows);
    return result < 0 ? weir_cli_fail(&error) : WEIR_EXIT_DONE;
}

static int report(const struct weir_seccomp_options *options, const weir_seccomp_stack *stack)
{
    WEIR_SECCOMP_LEARNED learned = {0};
    const struct weir_seccomp_arch *machine = weir_seccomp_arch_main(options->arch);
    int status =
        options->learned ? weir_seccomp_cli_learned(&learned, options, options->learned) : 0;

    for (size_t i = 0; !status && !options->json && i < stack->count; i++)
        printf("filter %zu: %zu instructions\n", i + 1, stack->items[i].length);
    for (const struct weir_seccomp_arch *arch = machine; !status && arch->name; arch++) {
        if (weir_seccomp_arch_main(arch) == machine)
            status = report_arch(options, stack, &learned.seen, arch);
    }
    return status;
}

static int explain(const struct weir_seccomp_options *options, char **command)
{
    WEIR_SECCOMP_STACK stack = {0};
    struct weir_error error;
    int status;

    if (!options->count && !options->pid)
        return weir_cli_usage(help, false);
    if ((options->pid || options->learned) &&
        weir_seccomp_arch_main(options->arch) != options->target.arch) {
        weir_log(WEIR_LOG_WARNING, "--pid and --learned are about this machine, which has no %s",
                 options->arch->name);
        return WEIR_EXIT_USAGE;
    }
    if (options->pid && weir_seccomp_process_read(&stack, options->pid, &error) < 0)
        return weir_cli_fail(&error);
    if ((status = weir_seccomp_cli_stack(&stack, options)))
        return status;
    if (!options->listing)
        return report(options, &stack);
    print_listing(&stack, options->json);
    return WEIR_EXIT_DONE;
}

const struct weir_seccomp_command weir_seccomp_explain = {
    help, "arch learned listing json kernel pid children image cap-add cap-drop", false, explain};
