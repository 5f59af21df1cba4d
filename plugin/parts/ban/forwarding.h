/* SPDX-License-Identifier: GPL-2.0-only */
/* Finds in suricata.yaml the interfaces between which Suricata forwards packets itself (copy-mode),
 * since bans must cover those too. */
#pragma once

#include "parts/ban/links.h"

struct weir_forwarding {
    const char *bypass;           /* a capture method that forwards past the kernel, or NULL */
    struct weir_error unreadable; /* why a file could not tell */
};

/* Reads the usual suricata.yaml and this file, which may be "", and marks the links as copied. */
void weir_forwarding_read(const char *file, struct weir_links *links,
                          struct weir_forwarding *forwarding);
