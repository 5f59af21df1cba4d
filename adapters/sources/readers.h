/* SPDX-License-Identifier: GPL-2.0-only */
#pragma once

#include "parts/jail/source.h"

extern const struct weir_source_kind weir_files_source, weir_journal_source, weir_syslog_source,
    weir_weirlog_source, weir_suricata_source;

/* In the worker: whether a file is being read for that jail. */
bool weir_files_serve(unsigned jail);
