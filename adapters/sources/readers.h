/* SPDX-License-Identifier: GPL-2.0-only */
/* The readers of log sources. They run in the worker, without privileges, on descriptors that
 * parts/jail/sources opens for them. */
#pragma once

#include "worker/source.h"

extern const struct weir_source_reader weir_files_reader, weir_journal_reader, weir_syslog_reader,
    weir_weirlog_reader, weir_suricata_reader;

/* One for each of weir_source_kinds. */
extern const struct weir_source_reader *const weir_source_readers[];

/* Whether a file is being read for that jail. */
bool weir_files_serve(unsigned jail);
