/* SPDX-License-Identifier: GPL-2.0-only */
/* Runs one part of the daemon in a thread with its own event loop, so that a part which waits for
 * the disk holds up no other. A second thread answers `weir status`, also while the first waits. */
#pragma once

#include "core/part.h"

struct weir_runner;

/* Returns once the part has started. With a fault, the part stays off and its status names that. */
int weir_runner_start(struct weir_runner **runner, const struct weir_part *part,
                      const struct weir_settings *settings, struct weir_eve *eve, const char *fault,
                      struct weir_error *error);

/* Returns once the part no longer uses its old settings, even if the reload failed. */
int weir_runner_reload(struct weir_runner *runner, const struct weir_settings *settings,
                       struct weir_error *error);

/* The part's answer to a request, or NULL if it has none within a few seconds. */
json_t *weir_runner_call(struct weir_runner *runner, const json_t *request,
                         struct weir_error *error);

/* Takes NULL. */
void weir_runner_stop(struct weir_runner *runner);

/* The text is added to each status as reload_error, unless it is empty. */
void weir_runner_note_reload(struct weir_runner *runner, const struct weir_error *error);

/* Asks the part for its status, and does not wait. */
void weir_runner_ask(struct weir_runner *runner);

/* The counters of its latest status, or NULL. If fresh, it asks and waits a moment for that. */
json_t *weir_runner_counters(struct weir_runner *runner, bool fresh);

/* Whether the part has left a status request unanswered for so long that it counts as off. */
bool weir_runner_hangs(struct weir_runner *runner);
