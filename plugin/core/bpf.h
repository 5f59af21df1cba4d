/* SPDX-License-Identifier: GPL-2.0-only */
/* What all parts that load BPF programs share. */
#pragma once

#include <bpf/libbpf.h>

/* Silences libbpf, since callers report a failure in one line. WEIR_DEBUG=1 shows its log.
 * Returns the printer that was set before. */
libbpf_print_fn_t weir_bpf_quiet(void);
