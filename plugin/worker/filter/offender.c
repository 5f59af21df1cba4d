// SPDX-License-Identifier: GPL-2.0-only
#include "worker/filter/offender.h"

#include "core/utf8.h"

#include <sys/socket.h>

#include "core/address.h"
#include "worker/filter/bytes.h"

static struct weir_filter_text keep(char *buffer, struct weir_filter_text text)
{
    size_t length = text.start ? WEIR_MIN(text.length, WEIR_MAX_ID) : 0;

    /* A cut must not split a character. */
    while (length > 0 && length < text.length && weir_utf8_is_continuation(text.start[length]))
        length--;
    if (length > 0)
        memmove(buffer, text.start, length);
    return (struct weir_filter_text){buffer, length};
}

static bool parse(struct weir_filter_text host, struct weir_filter_text cidr,
                  struct weir_prefix *prefix)
{
    char text[WEIR_PREFIX_SIZE];

    if (cidr.length == 0)
        return weir_prefix_parse(host.start, host.length, prefix);
    if (host.length + 1 + cidr.length > sizeof(text))
        return false;
    memcpy(text, host.start, host.length);
    text[host.length] = '/';
    memcpy(text + host.length + 1, cidr.start, cidr.length);
    return weir_prefix_parse(text, host.length + 1 + cidr.length, prefix);
}

static void set_address(struct weir_failure *failure, const struct weir_prefix *prefix)
{
    if (weir_prefix_is_ipv4(prefix)) {
        failure->family = AF_INET;
        failure->prefix = prefix->length - WEIR_IPV4_AT;
        memcpy(failure->address, prefix->bytes + WEIR_IPV4_AT / 8, 4);
    } else {
        failure->family = AF_INET6;
        failure->prefix = prefix->length;
        memcpy(failure->address, prefix->bytes, sizeof(prefix->bytes));
    }
}

void weir_offender_read(const struct weir_captures *captures, struct weir_offender_texts *texts,
                        struct weir_failure *failure)
{
    struct weir_filter_text id = captures->of[WEIR_ROLE_ID], host = id;
    struct weir_prefix prefix;

    for (enum weir_role role = WEIR_ROLE_DNS; role <= WEIR_ROLE_IP4; role++) {
        if (captures->of[role].start)
            host = captures->of[role];
    }
    *failure = (struct weir_failure){
        .family = AF_UNSPEC,
        .id = keep(texts->id, id.start ? id : host),
        .user = keep(texts->user, captures->of[WEIR_ROLE_USER]),
    };
    if (!host.start || !parse(host, captures->of[WEIR_ROLE_CIDR], &prefix))
        return;
    set_address(failure, &prefix);
}
