// SPDX-License-Identifier: GPL-2.0-only
#include "cli/cli.h"
#include "core/log.h"

#include <libgen.h>
#include <stdio.h>
#include <string.h>

/* The package and weir.so lie beside this program. -I keeps the working folder off the path. */
static const char launcher[] = "import sys; sys.path.insert(0, sys.argv[1] + '/python');"
                               "from weir.cli import main; sys.exit(main(*sys.argv[1:]))";

int weir_command_python(const char *config, int argc, char **argv)
{
    WEIR_FREE char *self = realpath("/proc/self/exe", NULL);
    WEIR_FREE const char **words = (const char **)calloc(argc + 9, sizeof(*words));
    size_t count = 0;

    if (self && words) {
        const char *start[] = {"python3", "-IB", "-c", launcher, dirname(self), argv[0]};

        for (; count < WEIR_COUNT(start); count++)
            words[count] = start[count];
        if (config) {
            words[count++] = "-c";
            words[count++] = config;
        }
        for (int i = 1; i < argc; i++)
            words[count++] = argv[i];
        execvp(words[0], (char *const *)words);
    }
    weir_log(WEIR_LOG_WARNING, "%s needs python3: %s", argv[0], strerror(errno));
    return WEIR_EXIT_FAILED;
}
