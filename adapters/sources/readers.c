// SPDX-License-Identifier: GPL-2.0-only
#include "sources/readers.h"

const struct weir_source_reader *const weir_source_readers[] = {
    &weir_files_reader,   &weir_journal_reader,  &weir_syslog_reader,
    &weir_weirlog_reader, &weir_suricata_reader,
};
