/* SPDX-License-Identifier: GPL-2.0-only */
/* The sections of weir's settings, and the one way in which the plugin, the daemon and the commands
 * read them. A fault in a section concerns only those who use that section. */
#pragma once

#include "core/settings.h"

/* Reads the file given with -c or, for NULL or "", the default suricata.yaml. A suricata.yaml is
 * followed by weir.yaml, which gives the sections that it lacks.
 * Fails with EINVAL for a fault outside of any section, which leaves the folders in doubt; all else
 * is still taken then. Any other failure means that the named file cannot be opened. */
int weir_settings_read(struct weir_settings *settings, const char *config,
                       struct weir_error *error);

/* The same inside Suricata, which has read the weir: section of its file. The overrides, from
 * --set, replace single values of either file. Takes over both trees, which may be NULL. */
int weir_settings_read_with(struct weir_settings *settings, const char *suricata_file,
                            struct weir_node *section, struct weir_node *overrides,
                            struct weir_error *error);

/* Fails for the first fault that no part of the daemon would find: a file that was left out, an
 * unknown section, or a wrong one that is not theirs. */
int weir_settings_check(const struct weir_settings *settings, struct weir_error *error);

/* Logs those faults, and the sections that both files set. Returns how many faults there are.
 * The caller reports the fault of the section named except, which may be NULL. */
int weir_settings_warn(const struct weir_settings *settings, const char *except);

/* Whether a section is set that only the daemon can act on. */
bool weir_settings_want_daemon(const struct weir_settings *settings);
