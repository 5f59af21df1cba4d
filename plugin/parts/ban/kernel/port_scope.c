// SPDX-License-Identifier: GPL-2.0-only
#include "parts/ban/kernel/port_scope.h"

#include "core/text.h"
#include "parts/ban/ban.h"

#include <netdb.h>
#include <netinet/in.h>
#include <string.h>

#define SEPARATORS ", \t\n"
#define WORD_SIZE 64

static const char *const everything[] = {"all", "any", "anyport", "allports"};

static const char *const protocol_names[256] = {
    [IPPROTO_ICMP] = "icmp",     [IPPROTO_TCP] = "tcp",
    [IPPROTO_UDP] = "udp",       [IPPROTO_DCCP] = "dccp",
    [IPPROTO_GRE] = "gre",       [IPPROTO_ESP] = "esp",
    [IPPROTO_SCTP] = "sctp",     [IPPROTO_UDPLITE] = "udplite",
    [IPPROTO_ICMPV6] = "icmpv6", [WEIR_BAN_INCOMING] = WEIR_INCOMING,
};

static bool next_word(const char **text, char word[WORD_SIZE])
{
    if (!*text || !*(*text += strspn(*text, SEPARATORS)))
        return false;

    size_t size = strcspn(*text, SEPARATORS);

    snprintf(word, WORD_SIZE, "%.*s", (int)WEIR_MIN(size, WORD_SIZE), *text);
    /* What is left of a longer word must not pass for another number. */
    if (size >= WORD_SIZE)
        memcpy(word + WORD_SIZE - sizeof("..."), "...", sizeof("..."));
    *text += size;
    return true;
}

static bool parse_port(const char *word, uint16_t *port)
{
    struct servent service, *found = NULL;
    char buffer[1024];
    int64_t number;

    if (weir_parse_number(word, 0, UINT16_MAX, &number)) {
        *port = number;
        return true;
    }
    getservbyname_r(word, NULL, &service, buffer, sizeof(buffer), &found);
    *port = found ? ntohs(found->s_port) : 0;
    return found;
}

/* A name may hold a dash itself, as ftp-data does. */
static bool parse_range(const char *word, uint16_t *first, uint16_t *last)
{
    const char *mark = strchr(word, ':') ? strchr(word, ':') : strchr(word, '-');
    char start[WORD_SIZE];

    *first = 0;
    *last = UINT16_MAX;
    if (weir_word_index(word, everything, WEIR_COUNT(everything)) >= 0)
        return true;
    if (parse_port(word, first)) {
        *last = *first;
        return true;
    }
    if (!mark)
        return false;
    snprintf(start, sizeof(start), "%.*s", (int)(mark - word), word);
    return parse_port(start, first) && parse_port(mark + 1, last) && *first <= *last;
}

/* Keeps the ranges in order and apart, as the kernel needs them. */
static bool add_range(struct weir_ban_scope *scope, uint16_t first, uint16_t last)
{
    size_t from = 0, to;

    while (from < scope->count && scope->ranges[from].last + 1 < first)
        from++;
    for (to = from; to < scope->count && scope->ranges[to].first <= last + 1; to++) {
        first = WEIR_MIN(first, scope->ranges[to].first);
        last = WEIR_MAX(last, scope->ranges[to].last);
    }
    if (to == from && scope->count == WEIR_BAN_RANGES)
        return false;
    memmove(scope->ranges + from + 1, scope->ranges + to,
            (scope->count - to) * sizeof(*scope->ranges));
    scope->count += 1 - (to - from);
    scope->ranges[from].first = first;
    scope->ranges[from].last = last;
    return true;
}

static int parse_ports(const char *text, struct weir_port_scope *port_scope,
                       struct weir_error *error)
{
    struct weir_ban_scope *scope = &port_scope->value;
    char word[WORD_SIZE], *end = port_scope->ports;
    uint16_t first, last;

    while (next_word(&text, word)) {
        if (!parse_range(word, &first, &last))
            return weir_fail(
                error, EINVAL,
                "\"%s\" is not a port, a name in /etc/services or a range such as 1000:2000", word);
        if (!add_range(scope, first, last))
            return weir_fail(error, EINVAL, "more than %d ranges of ports", WEIR_BAN_RANGES);
    }
    if (scope->ranges[0].first <= 1 && scope->ranges[0].last == UINT16_MAX)
        scope->count = 0;
    for (size_t i = 0; i < scope->count; i++) {
        end += sprintf(end, "%s%u", i ? "," : "", scope->ranges[i].first);
        if (scope->ranges[i].last != scope->ranges[i].first)
            end += sprintf(end, ":%u", scope->ranges[i].last);
    }
    return 0;
}

static void add_protocol(struct weir_ban_scope *scope, int64_t protocol)
{
    scope->protocols[protocol / 64] |= 1ULL << protocol % 64;
}

static int parse_protocols(const char *text, struct weir_port_scope *port_scope,
                           struct weir_error *error)
{
    char word[WORD_SIZE], *end = port_scope->protocols;
    bool all = false;

    while (next_word(&text, word)) {
        int64_t protocol = weir_word_index(word, protocol_names, WEIR_COUNT(protocol_names));

        if (weir_word_index(word, everything, WEIR_COUNT(everything)) >= 0)
            all = true;
        else if (protocol >= 0 || weir_parse_number(word, 1, UINT8_MAX, &protocol))
            add_protocol(&port_scope->value, protocol);
        else
            return weir_fail(error, EINVAL, "\"%s\" is not a protocol such as tcp, udp, icmp or 47",
                             word);
        if (protocol == IPPROTO_ICMP)
            add_protocol(&port_scope->value, IPPROTO_ICMPV6);
    }
    for (size_t at = 0; all && at < WEIR_COUNT(port_scope->value.protocols); at++)
        port_scope->value.protocols[at] &= at ? 0 : 1U << WEIR_BAN_INCOMING;
    for (size_t at = 0; at < WEIR_COUNT(port_scope->value.protocols); at++) {
        for (uint64_t bits = port_scope->value.protocols[at]; bits; bits &= bits - 1) {
            size_t number = 64 * at + __builtin_ctzll(bits);

            end = stpcpy(end, end > port_scope->protocols ? "," : "");
            end = protocol_names[number] ? stpcpy(end, protocol_names[number])
                                         : end + sprintf(end, "%zu", number);
        }
    }
    return 0;
}

int weir_port_scope_parse(const char *ports, const char *protocols,
                          struct weir_port_scope *port_scope, struct weir_error *error)
{
    static const uint8_t with_ports[] = {IPPROTO_TCP, IPPROTO_UDP, IPPROTO_SCTP, IPPROTO_DCCP,
                                         IPPROTO_UDPLITE};
    struct weir_ban_scope *scope = &port_scope->value;

    memset(scope, 0, sizeof(*scope));
    *port_scope->ports = *port_scope->protocols = '\0';
    port_scope->key = 0;
    if ((!ports || !*ports) && (!protocols || !*protocols))
        return 0;

    int result = parse_ports(ports, port_scope, error);

    if (!result)
        result = parse_protocols(protocols, port_scope, error);
    if (result < 0 || (!*port_scope->ports && !*port_scope->protocols))
        return result;

    bool any = !*port_scope->protocols || !strcmp(port_scope->protocols, WEIR_INCOMING);

    for (size_t i = 0; any && i < WEIR_COUNT(with_ports); i++)
        add_protocol(scope, with_ports[i]);
    if (any && !*port_scope->ports) {
        add_protocol(scope, IPPROTO_ICMP);
        add_protocol(scope, IPPROTO_ICMPV6);
    }
    port_scope->key = weir_hash(scope, offsetof(struct weir_ban_scope, ranges) +
                                           scope->count * sizeof(*scope->ranges)) |
                      1;
    return 0;
}

bool weir_ban_is_name(const char *name)
{
    size_t size = 0;

    while (name && (unsigned char)name[size] >= ' ' && name[size] != 0x7f)
        size++;

    json_auto_t *utf8 = size && size < WEIR_JAIL_SIZE && !name[size] ? json_string(name) : NULL;

    return utf8;
}

int weir_ban_check_fields(const char *jail, const char *ports, const char *protocols,
                          struct weir_error *error)
{
    struct weir_port_scope port_scope;

    if (!weir_ban_is_name(jail))
        return weir_fail(error, EINVAL, WEIR_BAD_NAME);
    return weir_port_scope_parse(ports, protocols, &port_scope, error);
}

uint64_t weir_ban_scope_key(const struct weir_ban *ban)
{
    struct weir_port_scope port_scope;
    struct weir_error ignored;

    weir_port_scope_parse(ban->ports, ban->protocols, &port_scope, &ignored);
    return port_scope.key;
}
