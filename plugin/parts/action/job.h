/* SPDX-License-Identifier: GPL-2.0-only */
/* What the daemon hands to the process that runs an action once. Its standard input is an object
 * with the "setup", which has the action's settings by their names, and the "event". */
#pragma once

#include <stdbool.h>
#include <string.h>
#include <sysexits.h>

/* The exit status after which another try would not help. Any other but 0 asks for one. */
#define WEIR_ACTION_REFUSED EX_DATAERR

static inline const char *weir_action_scheme(const char *recipe)
{
    return strcmp(recipe, "mail") ? "http" : "smtp";
}

/* Whether the text is a URL of that scheme, with or without TLS. */
static inline bool weir_action_is_url(const char *text, const char *scheme)
{
    const char *rest = strncmp(text, scheme, strlen(scheme)) ? "" : text + strlen(scheme);

    rest += *rest == 's';
    return !strncmp(rest, "://", 3) && rest[3] && !strpbrk(rest, " \t\r\n");
}
