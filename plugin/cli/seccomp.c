// SPDX-License-Identifier: GPL-2.0-only
/* weir seccomp: the table of commands, and their options. */
#include "cli/seccomp.h"
#include "core/text.h"

#include <getopt.h>
#include <linux/seccomp.h>
#include <string.h>

#define HIGHEST_NAMED_ERRNO EHWPOISON

static const struct option long_options[] = {
    {"allow", required_argument, NULL, 'A'},   {"arch", required_argument, NULL, 'a'},
    {"cap-add", required_argument, NULL, 'P'}, {"cap-drop", required_argument, NULL, 'M'},
    {"children", no_argument, NULL, 'C'},      {"deny", required_argument, NULL, 'D'},
    {"format", required_argument, NULL, 'f'},  {"help", no_argument, NULL, 'h'},
    {"image", required_argument, NULL, 'I'},   {"json", no_argument, NULL, 'j'},
    {"kernel", required_argument, NULL, 'k'},  {"learned", required_argument, NULL, 'e'},
    {"listing", no_argument, NULL, 'i'},       {"log", no_argument, NULL, 'L'},
    {"output", required_argument, NULL, 'o'},  {"pid", required_argument, NULL, 'p'},
    {"runc", no_argument, NULL, 'r'},          {0},
};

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

static int take_list(struct weir_seccomp_options *options, int letter, char *list,
                     struct weir_error *error)
{
    uint64_t *set = letter == 'P' ? &options->target.added : &options->target.dropped;
    int result = 0;

    for (char *rest, *name = strtok_r(list, ", ", &rest); name && !result;
         name = strtok_r(NULL, ", ", &rest))
        result = letter == 'A' ? allow_call(options, name, error)
                               : weir_seccomp_capability_add(set, name, error);
    return result;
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

static int take_refusal(struct weir_seccomp_options *options, const char *text,
                        struct weir_error *error)
{
    uint32_t refusal = parse_refusal(text);

    if (!refusal)
        return weir_fail(error, EINVAL, "--deny takes kill or an errno such as ENOSYS, not \"%s\"",
                         text);
    /* --log wins, so that adding it to any command makes a trial of it. */
    if (options->export.refusal != SECCOMP_RET_LOG)
        options->export.refusal = refusal;
    return 0;
}

static int take_format(struct weir_seccomp_options *options, const char *text,
                       struct weir_error *error)
{
    static const char *const formats[] = {"oci", "systemd", "raw"};
    int index = weir_word_index(text, formats, WEIR_COUNT(formats));

    if (index < 0)
        return weir_fail(error, EINVAL, "--format takes oci, systemd or raw, not \"%s\"", text);
    options->export.format = index;
    return 0;
}

static int take_arch(struct weir_seccomp_options *options, const char *text,
                     struct weir_error *error)
{
    if (!strcmp(text, "all")) {
        options->all_arches = true;
        return 0;
    }
    if (!(options->arch = weir_seccomp_arch_named(text)))
        return weir_fail(error, EINVAL,
                         "--arch takes x86_64, x86, x32, aarch64, arm or all, not \"%s\"", text);
    return 0;
}

static int take_image(struct weir_seccomp_options *options, const char *text,
                      struct weir_error *error)
{
    size_t digits = strspn(text, "0123456789abcdefABCDEF");

    if (!digits || digits > 16 || text[digits])
        return weir_fail(error, EINVAL, "--image takes up to 16 hexadecimal digits, not \"%s\"",
                         text);
    options->image = strtoull(text, NULL, 16);
    options->has_image = true;
    return 0;
}

static int take_value(struct weir_seccomp_options *options, int letter, char *text,
                      struct weir_error *error)
{
    int64_t pid;

    switch (letter) {
    case 'a':
        return take_arch(options, text, error);
    case 'D':
        return take_refusal(options, text, error);
    case 'f':
        return take_format(options, text, error);
    case 'I':
        return take_image(options, text, error);
    case 'k':
        if (!(options->target.kernel = weir_seccomp_kernel_parse(text)))
            return weir_fail(error, EINVAL, "--kernel takes a version such as 6.1, not \"%s\"",
                             text);
        return 0;
    case 'p':
        if (!weir_parse_number(text, 1, INT_MAX, &pid))
            return weir_fail(error, EINVAL, "--pid takes a process id, not \"%s\"", text);
        options->pid = (pid_t)pid;
        return 0;
    default:
        return take_list(options, letter, text, error);
    }
}

static int take(struct weir_seccomp_options *options, int letter, struct weir_error *error)
{
    options->shaped |= strchr("ADL", letter) != NULL;
    options->children |= letter == 'C';
    options->json |= letter == 'j';
    options->listing |= letter == 'i';
    options->export.for_runc |= letter == 'r';
    if (letter == 'c')
        options->config = optarg;
    if (letter == 'e')
        options->learned = optarg;
    if (letter == 'o')
        options->output = optarg;
    if (letter == 'L')
        options->export.refusal = SECCOMP_RET_LOG;
    return strchr("aADfIkMpP", letter) ? take_value(options, letter, optarg, error) : 0;
}

static int parse_and_run(const struct weir_seccomp_command *command,
                         struct weir_seccomp_options *options, int argc, char **argv)
{
    struct weir_error error;
    int own = 1;

    while (own < argc && (!command->takes_command || strcmp(argv[own], "--") != 0))
        own++;
    for (int letter; (letter = getopt_long(own, argv, "c:ho:", long_options, NULL)) != -1;) {
        if (!strchr(command->letters, letter))
            return weir_cli_usage(command->help, letter == 'h');
        if (take(options, letter, &error) < 0) {
            weir_cli_fail(&error);
            return WEIR_EXIT_USAGE;
        }
    }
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
