// SPDX-License-Identifier: GPL-2.0-only
#include "core/bpf.h"

#include <stdlib.h>

static int print_libbpf(enum libbpf_print_level level, const char *format, va_list args)
{
    return level != LIBBPF_DEBUG && getenv("WEIR_DEBUG") ? vfprintf(stderr, format, args) : 0;
}

libbpf_print_fn_t weir_bpf_quiet(void)
{
    return libbpf_set_print(print_libbpf);
}
