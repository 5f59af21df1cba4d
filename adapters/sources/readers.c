// SPDX-License-Identifier: GPL-2.0-only
#include "sources/kinds.h"

/* Files come before the journal, which may be their fallback. */
const struct weir_source_kind *const weir_source_kinds[] = {
    &weir_files_source,   &weir_journal_source,  &weir_syslog_source,
    &weir_weirlog_source, &weir_suricata_source, NULL,
};
