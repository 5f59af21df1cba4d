/* SPDX-License-Identifier: GPL-2.0-only */
/* The process that runs an action once: it reads the secrets, gives up root, and then becomes the
 * command or follows a recipe. */
#pragma once

#include <jansson.h>

/* Takes the job of parts/action/job.h, and returns an exit status, unless it runs a command. */
int weir_action_perform(json_t *job);
