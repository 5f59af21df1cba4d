// SPDX-License-Identifier: GPL-2.0-only
#include "cli/cli.h"
#include "core/log.h"

int weir_cli_settings(struct weir_settings *settings, const char *config)
{
    struct weir_error error;
    int result = weir_settings_read(settings, config, &error);
    int faults = weir_settings_warn(settings, NULL);

    if (result < 0)
        weir_cli_fail(&error);
    return result < 0 ? result : faults;
}

int weir_cli_fail(const struct weir_error *error)
{
    weir_log(WEIR_LOG_WARNING, "%s", error->text);
    return WEIR_EXIT_FAILED;
}

void weir_print_line(const char *format, ...)
{
    char line[WEIR_LINE_SIZE];
    va_list args;

    va_start(args, format);
    weir_format_line(line, format, args);
    va_end(args);
    puts(line);
}

void weir_print_json(const json_t *value)
{
    if (json_dumpf(value, stdout, JSON_COMPACT | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(15)) == 0)
        putchar('\n');
}
