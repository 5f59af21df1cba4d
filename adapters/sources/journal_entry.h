/* SPDX-License-Identifier: GPL-2.0-only */
/* Opens the journal with a jail's matches, and reads its entries. */
#pragma once

#include "parts/jail/sources/journal.h"
#include "worker/filter/syslog_header.h"

#include <systemd/sd-journal.h>

#define WEIR_JOURNAL_NAME_SIZE 256

/* directory is NULL for this machine's. Returns ENOENT, negated, if no file can be read. Close the
 * journal even after a failure. */
int weir_journal_open(sd_journal **journal, const char *directory,
                      const struct weir_journal_jail *jail);

struct weir_journal_names {
    char host[WEIR_JOURNAL_NAME_SIZE], program[WEIR_JOURNAL_NAME_SIZE], pid[WEIR_JOURNAL_NAME_SIZE];
};

/* The current entry. It points into names and the journal, until the next field is asked for. */
struct weir_log_entry weir_journal_entry(sd_journal *journal, struct weir_journal_names *names);
