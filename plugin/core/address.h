/* SPDX-License-Identifier: GPL-2.0-only */
/* Addresses and prefixes of both families, in one form. */
#pragma once

#include "core/util.h"

#define WEIR_PREFIX_SIZE 52
#define WEIR_IPV4_AT 96

/* IPv4 is kept as ::ffff:a.b.c.d, with 96 added to its length. The bits past the length are zero
 * and there is no padding, so it can be compared and hashed as bytes. */
struct weir_prefix {
    uint8_t bytes[16];
    uint8_t length;
};

struct weir_prefixes {
    struct weir_prefix *items;
    size_t count, room;
};

/* Reads ADDRESS, ADDRESS/LENGTH or IPV4/NETMASK. Bits past the length are cleared. */
bool weir_prefix_parse(const char *text, size_t size, struct weir_prefix *prefix);

/* The same for a whole string, with a message. */
int weir_prefix_read(const char *text, struct weir_prefix *prefix, struct weir_error *error);

/* From a struct in_addr or in6_addr. */
struct weir_prefix weir_prefix_of(int family, const void *address);

bool weir_prefix_is_ipv4(const struct weir_prefix *prefix);

/* Widens it to a length, which counts as in the struct. */
void weir_prefix_cut(struct weir_prefix *prefix, unsigned int length);

/* No IPv6 prefix covers an IPv4 one. */
bool weir_prefix_covers(const struct weir_prefix *outer, const struct weir_prefix *inner);

/* A single address is written without a length. */
const char *weir_prefix_text(const struct weir_prefix *prefix, char text[WEIR_PREFIX_SIZE]);
