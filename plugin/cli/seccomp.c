// SPDX-License-Identifier: GPL-2.0-only
/* weir seccomp: the table of commands, and their options. */
#include "cli/seccomp.h"
#include "core/text.h"

#include <linux/seccomp.h>
#include <string.h>

#define HIGHEST_NAMED_ERRNO EHWPOISON

static int allow_call(struct weir_seccomp_options *options, const char *name,
                      struct weir_error *error)
{
    int nr = weir_seccomp_number(options->target.arch, name);
    struct weir_seccomp_call call = {options->target.arch, nr};

    if (nr < 0)
        return weir_fail(error, EINVAL, "--allow: %s has no call \"%s\"", call.arch->name, name);
    if (!weir_seccomp_calls_add(&options->export.extra, call))
        return weir_fail(error, ENOMEM, "out of memory");
    return 0;
}

static int take_allow(void *data, char *list, struct weir_error *error)
{
    struct weir_seccomp_options *options = data;
    int result = 0;

    options->shaped = true;
    for (char *rest, *name = strtok_r(list, ", ", &rest); name && !result;
         name = strtok_r(NULL, ", ", &rest))
        result = allow_call(options, name, error);
    return result;
}

static int add_capabilities(uint64_t *set, char *list, struct weir_error *error)
{
    int result = 0;

    for (char *rest, *name = strtok_r(list, ", ", &rest); name && !result;
         name = strtok_r(NULL, ", ", &rest))
        result = weir_seccomp_capability_add(set, name, error);
    return result;
}

static int take_cap_add(void *options, char *list, struct weir_error *error)
{
    return add_capabilities(&((struct weir_seccomp_options *)options)->target.added, list, error);
}

static int take_cap_drop(void *options, char *list, struct weir_error *error)
{
    return add_capabilities(&((struct weir_seccomp_options *)options)->target.dropped, list, error);
}

static uint32_t parse_refusal(const char *text)
{
    for (int code = 1; code <= HIGHEST_NAMED_ERRNO; code++) {
        const char *name = strerrorname_np(code);

        if (name && !strcasecmp(name, text))
            return SECCOMP_RET_ERRNO | code;
    }
    return strcmp(text, "kill") ? 0 : SECCOMP_RET_KILL_PROCESS;
}

static int take_refusal(void *data, char *text, struct weir_error *error)
{
    struct weir_seccomp_options *options = data;
    uint32_t refusal = parse_refusal(text);

    if (!refusal)
        return weir_fail(error, EINVAL, "--deny takes kill or an errno such as ENOSYS, not \"%s\"",
                         text);
    options->export.refusal = refusal;
    options->shaped = true;
    return 0;
}

static int take_format(void *data, char *text, struct weir_error *error)
{
    struct weir_seccomp_options *options = data;
    static const char *const formats[] = {"oci", "systemd", "raw"};
    int index = weir_word_index(text, formats, WEIR_COUNT(formats));

    if (index < 0)
        return weir_fail(error, EINVAL, "--format takes oci, systemd or raw, not \"%s\"", text);
    options->export.format = index;
    return 0;
}

static int take_arch(void *data, char *text, struct weir_error *error)
{
    struct weir_seccomp_options *options = data;

    if (!strcmp(text, "all")) {
        options->all_arches = true;
        return 0;
    }
    if (!(options->arch = weir_seccomp_arch_named(text)))
        return weir_fail(error, EINVAL,
                         "--arch takes x86_64, x86, x32, aarch64, arm or all, not \"%s\"", text);
    return 0;
}

static int take_image(void *data, char *text, struct weir_error *error)
{
    struct weir_seccomp_options *options = data;
    size_t digits = strspn(text, "0123456789abcdefABCDEF");

    if (!digits || digits > 16 || text[digits])
        return weir_fail(error, EINVAL, "--image takes up to 16 hexadecimal digits, not \"%s\"",
                         text);
    options->image = strtoull(text, NULL, 16);
    options->has_image = true;
    return 0;
}

static int take_kernel(void *data, char *text, struct weir_error *error)
{
    struct weir_seccomp_options *options = data;

    if (!(options->target.kernel = weir_seccomp_kernel_parse(text)))
        return weir_fail(error, EINVAL, "--kernel takes a version such as 6.1, not \"%s\"", text);
    return 0;
}

static int take_pid(void *data, char *text, struct weir_error *error)
{
    struct weir_seccomp_options *options = data;
    int64_t pid;

    if (!weir_parse_number(text, 1, INT_MAX, &pid))
        return weir_fail(error, EINVAL, "--pid takes a process id, not \"%s\"", text);
    options->pid = (pid_t)pid;
    return 0;
}

static int parse_and_run(const struct weir_seccomp_command *command,
                         struct weir_seccomp_options *options, int argc, char **argv)
{
    bool log = false;
    const struct weir_option table[] = {
        {"allow", .read = take_allow},
        {"arch", .read = take_arch},
        {"cap-add", .read = take_cap_add},
        {"cap-drop", .read = take_cap_drop},
        {"children", .flag = &options->children},
        {"deny", .read = take_refusal},
        {"format", .read = take_format},
        {"image", .read = take_image},
        {"json", .flag = &options->json},
        {"kernel", .read = take_kernel},
        {"learned", .text = &options->learned},
        {"listing", .flag = &options->listing},
        {"log", .flag = &log},
        {"output", 'o', .text = &options->output},
        {"pid", .read = take_pid},
        {"runc", .flag = &options->export.for_runc},
        {0},
    };
    const struct weir_syntax syntax = {command->help, table, command->options, options,
                                       WEIR_OPERANDS};
    int own = 1;

    while (own < argc && (!command->takes_command || strcmp(argv[own], "--") != 0))
        own++;

    int status = weir_cli_parse(&syntax, &options->config, own, argv);

    if (status >= 0)
        return status;
    /* --log wins over --deny, so that adding it to any command makes a trial of it. */
    if (log)
        options->export.refusal = SECCOMP_RET_LOG;
    options->shaped |= log;
    options->operands = argv + optind;
    options->count = own - optind;
    return command->run(options, argv + WEIR_MIN(own + 1, argc));
}

static int start(const struct weir_seccomp_command *command, const char *config, int argc,
                 char **argv)
{
    struct weir_seccomp_options options = {.config = config,
                                           .export.refusal = SECCOMP_RET_ERRNO | EPERM};
    struct weir_error error;
    int status;

    if (weir_seccomp_target_init(&options.target, &error) < 0)
        return weir_cli_fail(&error);
    options.arch = options.target.arch;
    status = parse_and_run(command, &options, argc, argv);
    weir_seccomp_calls_free(&options.export.extra);
    if (status == WEIR_EXIT_DONE && (fflush(stdout) != 0 || ferror(stdout))) {
        (void)weir_fail_errno(&error, "cannot write to standard output");
        return weir_cli_fail(&error);
    }
    return status;
}

static int explain(const char *config, int argc, char **argv)
{
    return start(&weir_seccomp_explain, config, argc, argv);
}

static int export(const char *config, int argc, char **argv)
{
    return start(&weir_seccomp_export, config, argc, argv);
}

static int run(const char *config, int argc, char **argv)
{
    return start(&weir_seccomp_run, config, argc, argv);
}

int weir_command_seccomp(const char *config, int argc, char **argv)
{
    static const struct weir_subcommand table[] = {
        {"explain", explain, "show which calls a filter has cached, filtered or denied"},
        {"export", export, "make a fully cached filter from a learned profile"},
        {"run", run, "run a command under a filter"},
    };

    return weir_cli_dispatch(table, WEIR_COUNT(table), config, argc, argv);
}
