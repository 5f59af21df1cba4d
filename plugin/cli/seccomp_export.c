// SPDX-License-Identifier: GPL-2.0-only
#include "cli/seccomp.h"
#include "core/log.h"

static const char help[] =
    "Usage: weir seccomp export [OPTION...] EXE\n\n"
    "Writes a filter that allows the calls in a program's learned profile, and is checked to\n"
    "have them all cached.\n\n"
    "  --format FORMAT  oci (the default), systemd for a drop-in, or raw\n"
    "  -o FILE          write there, not to standard output\n"
    "  --runc           also allow what runc calls while it starts a "
    "container\n" WEIR_SECCOMP_EXPORT_HELP WEIR_SECCOMP_CONFIG_HELP;

static bool write_file(const char *path, const char *mode, const char *bytes, size_t size)
{
    FILE *file = fopen(path, mode);
    bool written = file && fwrite(bytes, 1, size, file) == size;

    return file && fclose(file) == 0 && written;
}

/* A service must never start with half a filter, so a file is replaced whole. */
static int save(const char *path, const char *bytes, size_t size, struct weir_error *error)
{
    WEIR_FREE char *real = realpath(path, NULL);
    const char *target = real ? real : path;
    char aside[PATH_MAX + 16];
    struct stat old;
    bool exists = stat(path, &old) == 0;

    if (exists && !S_ISREG(old.st_mode))
        return write_file(path, "we", bytes, size)
                   ? 0
                   : weir_fail_errno(error, "cannot write %s", path);
    snprintf(aside, sizeof(aside), "%s.%d~", target, getpid());
    if (write_file(aside, "wxe", bytes, size) &&
        (!exists || !chmod(aside, old.st_mode & ALLPERMS)) && !rename(aside, target))
        return 0;

    int result = weir_fail_errno(error, "cannot write %s", path);

    unlink(aside);
    return result;
}

static int write_out(const struct weir_seccomp_options *options,
                     const struct weir_seccomp_learned *learned, struct weir_error *error)
{
    WEIR_FREE char *bytes = NULL;
    size_t size = 0;
    FILE *out = options->output ? open_memstream(&bytes, &size) : stdout;
    int result =
        out ? weir_seccomp_export_write(out, &options->export, learned, &options->target, error)
            : weir_fail(error, ENOMEM, "out of memory");

    if (!out || !options->output)
        return result;
    if (fclose(out) != 0)
        return weir_fail(error, ENOMEM, "out of memory");
    return result < 0 ? result : save(options->output, bytes, size, error);
}

static int export(const struct weir_seccomp_options *options, char **command)
{
    WEIR_SECCOMP_LEARNED learned = {0};
    struct weir_error error;

    if (options->count != 1)
        return weir_cli_usage(help, false);
    if (options->export.format == WEIR_SECCOMP_RAW && !options->output && isatty(STDOUT_FILENO)) {
        weir_log(WEIR_LOG_WARNING, "a raw filter is not text: give -o FILE");
        return WEIR_EXIT_USAGE;
    }
    if (weir_seccomp_cli_learned(&learned, options, options->operands[0]))
        return WEIR_EXIT_FAILED;
    if (write_out(options, &learned, &error) < 0)
        return weir_cli_fail(&error);
    if (options->export.format == WEIR_SECCOMP_OCI && !options->export.for_runc)
        weir_log(WEIR_LOG_NOTICE,
                 "for a container add --runc, since the runtime makes calls under the filter too");
    return WEIR_EXIT_DONE;
}

const struct weir_seccomp_command weir_seccomp_export = {
    help, "format output runc allow children deny image log", false, export};
