/* SPDX-License-Identifier: GPL-2.0-only */
/* What all parts that load BPF programs share. */
#pragma once

#include <bpf/libbpf.h>

/* Linux 6.6 added tcx, which older headers lack. */
#define WEIR_TCX_INGRESS 46
#define WEIR_TCX_FIRST (1U << 3)

/* Silences libbpf, since callers report a failure in one line. WEIR_DEBUG=1 shows its log.
 * Returns the printer that was set before. */
libbpf_print_fn_t weir_bpf_quiet(void);
