// SPDX-License-Identifier: GPL-2.0-only
#include "core/address.h"

#include <arpa/inet.h>
#include <string.h>

static const uint8_t ipv4_mark[WEIR_IPV4_AT / 8] = {[10] = 0xff, [11] = 0xff};

struct weir_prefix weir_prefix_of(int family, const void *address)
{
    struct weir_prefix prefix = {.length = 128};
    size_t at = family == AF_INET ? sizeof(ipv4_mark) : 0;

    memcpy(prefix.bytes, ipv4_mark, at);
    memcpy(prefix.bytes + at, address, sizeof(prefix.bytes) - at);
    return prefix;
}

bool weir_prefix_is_ipv4(const struct weir_prefix *prefix)
{
    return !memcmp(prefix->bytes, ipv4_mark, sizeof(ipv4_mark));
}

void weir_prefix_cut(struct weir_prefix *prefix, unsigned int length)
{
    if (length >= prefix->length)
        return;
    prefix->length = length;
    prefix->bytes[length / 8] &= 0xff00 >> length % 8;
    memset(prefix->bytes + length / 8 + 1, 0, 15 - length / 8);
}

/* Returns -1 for what is neither a length nor a netmask. */
static int parse_length(const char *text, int family)
{
    size_t digits = strspn(text, "0123456789");
    uint32_t mask;

    if (digits && digits <= 3 && !text[digits])
        return (int)strtol(text, NULL, 10) + (family == AF_INET ? WEIR_IPV4_AT : 0);
    if (family != AF_INET || inet_pton(AF_INET, text, &mask) != 1)
        return -1;
    mask = ~ntohl(mask);
    return mask & (mask + 1) ? -1 : 128 - __builtin_popcount(mask);
}

bool weir_prefix_parse(const char *text, size_t size, struct weir_prefix *prefix)
{
    char copy[64], *suffix = copy;
    uint8_t address[16];

    if (size >= sizeof(copy) || memchr(text, '\0', size))
        return false;
    *(char *)mempcpy(copy, text, size) = '\0';

    int family = strchr(strsep(&suffix, "/"), ':') ? AF_INET6 : AF_INET;
    int length = suffix ? parse_length(suffix, family) : 128;

    if (length < 0 || length > 128 || inet_pton(family, copy, address) != 1)
        return false;
    *prefix = weir_prefix_of(family, address);
    weir_prefix_cut(prefix, length);
    return true;
}

int weir_prefix_read(const char *text, struct weir_prefix *prefix, struct weir_error *error)
{
    if (!weir_prefix_parse(text, strlen(text), prefix))
        return weir_fail(error, EINVAL, "\"%.80s\" is not an address or prefix", text);
    return 0;
}

bool weir_prefix_covers(const struct weir_prefix *outer, const struct weir_prefix *inner)
{
    struct weir_prefix cut = *inner;

    weir_prefix_cut(&cut, outer->length);
    return !memcmp(&cut, outer, sizeof(cut)) &&
           weir_prefix_is_ipv4(outer) == weir_prefix_is_ipv4(inner);
}

const char *weir_prefix_text(const struct weir_prefix *prefix, char text[WEIR_PREFIX_SIZE])
{
    int at = weir_prefix_is_ipv4(prefix) ? WEIR_IPV4_AT : 0;

    inet_ntop(at ? AF_INET : AF_INET6, prefix->bytes + at / 8, text, INET6_ADDRSTRLEN);
    if (prefix->length < 128)
        snprintf(text + strlen(text), sizeof("/128"), "/%hhu", (uint8_t)(prefix->length - at));
    return text;
}
