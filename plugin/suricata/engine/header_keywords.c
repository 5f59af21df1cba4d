// SPDX-License-Identifier: GPL-2.0-only
#include "suricata/engine/header_keywords.h"

#include "suricata/engine/number.h"
#include "suricata/engine/payload_keywords.h"
#include "suricata/engine/plugin.h"
#include "suricata/offload/pattern.h"

#include "detect-fragbits.h"
#include "detect-fragoffset.h"
#include "detect-id.h"
#include "detect-tcp-ack.h"
#include "detect-tcp-flags.h"
#include "detect-tcp-seq.h"
#include "detect-tcp-window.h"
#include "detect-tos.h"

#define IPV4 (-IPV4_HEADER_LEN)
#define IPV6 (-IPV6_HEADER_LEN)

/* Of tcp.flags and fragbits. Suricata's headers do not name them. */
enum modifier {
    EXACTLY,
    NOT_ALL,
    ALL,
    ANY,
};

/* The IPv4 header's flags, as fragbits numbers them. */
enum fragbit {
    MORE_FRAGMENTS = 1,
    DONT_FRAGMENT = 2,
    RESERVED = 4,
};

/* Bytes of a header. */
struct field {
    int offset; /* from the TCP or UDP header */
    int width;
    uint32_t version; /* WEIR_OP_IPV4, WEIR_OP_IPV6, or 0 for both */
};

static struct weir_op test_of(struct field field, uint32_t test, uint64_t value)
{
    return (struct weir_op){.kind = WEIR_OP_HEADER,
                            .flags = field.version,
                            .number = {.offset = field.offset,
                                       .last_offset = field.offset,
                                       .width = field.width,
                                       .test = test,
                                       .mask = UINT64_MAX,
                                       .value = value}};
}

static bool add(struct weir_rule *rule, struct weir_op op)
{
    return weir_add_check(rule, (struct weir_check){.op = op});
}

static bool add_equal(struct weir_rule *rule, struct field field, uint64_t value, bool negated)
{
    rule->scope.excludes |= field.version ? WEIR_IS_IPV6 : WEIR_IS_UDP;
    return add(rule, test_of(field, negated ? WEIR_TEST_LESS | WEIR_TEST_GREATER : WEIR_TEST_EQUAL,
                             value));
}

bool weir_read_seq(const void *data, struct weir_rule *rule)
{
    rule->selective = true;
    return add_equal(rule, (struct field){4, 4, 0}, ((const DetectSeqData *)data)->seq, false);
}

bool weir_read_ack(const void *data, struct weir_rule *rule)
{
    rule->selective = true;
    return add_equal(rule, (struct field){8, 4, 0}, ((const DetectAckData *)data)->ack, false);
}

bool weir_read_window(const void *window, struct weir_rule *rule)
{
    const DetectWindowData *data = window;

    rule->selective |= !data->negated;
    return add_equal(rule, (struct field){14, 2, 0}, data->size, data->negated);
}

bool weir_read_id(const void *id, struct weir_rule *rule)
{
    const DetectIdData *data = id;

    rule->selective = true;
    return add_equal(rule, (struct field){IPV4 + 4, 2, WEIR_OP_IPV4}, data->id, false);
}

bool weir_read_tos(const void *tos, struct weir_rule *rule)
{
    const DetectTosData *data = tos;

    rule->selective |= !data->negated == (data->tos != 0);
    return add_equal(rule, (struct field){IPV4 + 1, 1, WEIR_OP_IPV4}, data->tos, data->negated);
}

bool weir_read_ttl(const void *ttl, struct weir_rule *rule)
{
    static const struct field fields[] = {{IPV4 + 8, 1, WEIR_OP_IPV4}, {IPV6 + 7, 1, WEIR_OP_IPV6}};
    static const uint8_t usual[] = {52, 64, 116, 128};
    const DetectU8Data *data = ttl;
    struct weir_range range = weir_range_of(WEIR_COMPARISON(*data));
    bool is_usual = false;

    for (size_t i = 0; i < WEIR_COUNT(usual); i++)
        is_usual |= DetectU8Match(usual[i], data);
    rule->selective |= !is_usual;
    for (size_t i = 0; i < WEIR_COUNT(fields); i++) {
        if (data->mode == DetectUintModeNe)
            add(rule, test_of(fields[i], WEIR_TEST_LESS | WEIR_TEST_GREATER, data->arg1));
        if (range.min > 0)
            add(rule, test_of(fields[i], WEIR_TEST_GREATER | WEIR_TEST_EQUAL, range.min));
        if (range.max < UINT8_MAX)
            add(rule, test_of(fields[i], WEIR_TEST_LESS | WEIR_TEST_EQUAL, range.max));
    }
    return true;
}

/* A test of some bits, of which those outside `counted` are taken as clear. */
struct bits_test {
    uint8_t modifier, wanted, counted;
};

static bool bits_match(struct bits_test test, uint8_t bits)
{
    uint8_t found = bits & test.counted & test.wanted;

    switch (test.modifier) {
    case EXACTLY:
        return (bits & test.counted) == test.wanted;
    case NOT_ALL:
        return found != test.wanted;
    case ALL:
        return found == test.wanted;
    case ANY:
        return found;
    default:
        return true;
    }
}

static bool add_bits(struct weir_rule *rule, struct field field, int shift, struct bits_test test)
{
    static const uint32_t tests[] = {[EXACTLY] = WEIR_TEST_EQUAL,
                                     [NOT_ALL] = WEIR_TEST_LESS | WEIR_TEST_GREATER,
                                     [ALL] = WEIR_TEST_EQUAL,
                                     [ANY] = WEIR_TEST_AND};

    if (test.modifier >= WEIR_COUNT(tests))
        return true;

    struct weir_op op = test_of(field, tests[test.modifier], test.wanted);

    op.number.mask = (uint64_t)(test.counted & (test.modifier == EXACTLY ? 0xff : test.wanted))
                     << shift;
    op.number.shift = shift;
    return add(rule, op);
}

bool weir_read_tcp_flags(const void *flags, struct weir_rule *rule)
{
    const DetectFlagsData *data = flags;
    struct bits_test test = {data->modifier, data->flags, data->ignored_flags};

    /* With "0", Suricata ignores no flag, and every modifier but "!". */
    if (!data->flags)
        test = data->modifier == NOT_ALL ? (struct bits_test){ANY, 0xff, 0xff}
                                         : (struct bits_test){EXACTLY, 0, 0xff};

    bool usual = bits_match(test, TH_ACK) || bits_match(test, TH_ACK | TH_PUSH);

    rule->scope.excludes |= WEIR_IS_UDP;
    rule->selective |= !usual;
    /* Only packet mode skips segments with other flags. */
    return (usual || weir_in_packet_mode()) && add_bits(rule, (struct field){13, 1, 0}, 0, test);
}

bool weir_read_fragbits(const void *fragbits, struct weir_rule *rule)
{
    const DetectFragBitsData *data = fragbits;
    struct bits_test test = {data->modifier, data->fragbits,
                             MORE_FRAGMENTS | DONT_FRAGMENT | RESERVED};
    bool usual = bits_match(test, 0) || bits_match(test, DONT_FRAGMENT);

    rule->scope.excludes |= WEIR_IS_IPV6;
    rule->selective |= !usual;
    /* Fragments are never skipped. */
    return (usual || bits_match(test, RESERVED) || bits_match(test, RESERVED | DONT_FRAGMENT)) &&
           add_bits(rule, (struct field){IPV4 + 6, 1, WEIR_OP_IPV4}, 5, test);
}

/* Of a skipped packet it is 0 in IPv4, and IPv6 has none. */
bool weir_read_fragoffset(const void *offset, struct weir_rule *rule)
{
    const DetectFragOffsetData *data = offset;

    rule->scope.excludes |= WEIR_IS_IPV6;
    return data->mode == FRAG_LESS ? data->frag_off > 0
                                   : data->mode != FRAG_MORE && !data->frag_off;
}

/* Options belong to the handshake, so it is enough to look for the kind and the length. */
static bool add_option(struct weir_rule *rule, uint8_t kind, uint8_t len)
{
    struct weir_op op =
        test_of((struct field){TCP_HEADER_LEN, 2, 0}, WEIR_TEST_EQUAL, kind << 8 | len);

    op.number.last_offset = WEIR_L4_HEADER_MAX;
    rule->scope.excludes |= WEIR_IS_UDP;
    rule->selective = true;
    return add(rule, op);
}

bool weir_read_mss(const void *data, struct weir_rule *rule)
{
    return add_option(rule, TCP_OPT_MSS, TCP_OPT_MSS_LEN);
}

bool weir_read_wscale(const void *data, struct weir_rule *rule)
{
    return add_option(rule, TCP_OPT_WS, TCP_OPT_WS_LEN);
}

static const struct buffer {
    const char *name;
    uint32_t excludes;      /* traits */
    struct field places[2]; /* none: only packets that are passed have it */
} buffers[] = {
    {"tcp.hdr", WEIR_IS_UDP, {{0, WEIR_L4_HEADER_MAX, 0}}},
    {"udp.hdr", WEIR_IS_TCP, {{0, UDP_HEADER_LEN, 0}}},
    {"ipv4.hdr", WEIR_IS_IPV6, {{IPV4, IPV4_HEADER_LEN, WEIR_OP_IPV4}}},
    {"ipv6.hdr", WEIR_IS_IPV4, {{IPV6, IPV6_HEADER_LEN, WEIR_OP_IPV6}}},
    {"ip.src", 0, {{IPV4 + 12, 4, WEIR_OP_IPV4}, {IPV6 + 8, 16, WEIR_OP_IPV6}}},
    {"ip.dst", 0, {{IPV4 + 16, 4, WEIR_OP_IPV4}, {IPV6 + 24, 16, WEIR_OP_IPV6}}},
    {.name = "icmpv4.hdr"},
    {.name = "icmpv6.hdr"},
};

static const struct buffer *buffer_of(const weir_buffer *engine)
{
    for (size_t i = 0; i < WEIR_COUNT(buffers); i++) {
        if (weir_buffer_is(engine, buffers[i].name))
            return &buffers[i];
    }
    return NULL;
}

static bool is_known_in_buffer(const SigMatchData *keyword)
{
    static const char *const names[] = {"content",   "byte_test", "byte_jump", "byte_extract",
                                        "byte_math", "isdataat",  "pcre",      "bsize",
                                        "dataset",   "datarep"};

    for (size_t i = 0; i < WEIR_COUNT(names); i++) {
        if (weir_keyword_is(keyword, names[i]))
            return true;
    }
    return false;
}

bool weir_buffers_known(const Signature *signature)
{
    for (const weir_buffer *engine = weir_first_buffer(signature); engine;
         engine = weir_next_buffer(engine)) {
        if (!buffer_of(engine))
            return false;
        for (const SigMatchData *keyword = engine->smd; keyword;
             keyword = weir_next_keyword(keyword)) {
            if (!is_known_in_buffer(keyword))
                return false;
        }
    }
    return true;
}

/* The kernel has no cursor here, so a relative content may be anywhere. */
static void add_content(struct weir_rule *rule, struct field place, const struct weir_check *check)
{
    const struct weir_content *content = &check->op.content;
    bool relative = check->op.flags & WEIR_OP_RELATIVE;
    int end = relative ? place.width : WEIR_MIN(content->limit, place.width);

    if (check->op.flags & WEIR_OP_NEGATED)
        return;
    rule->selective |= content->len > 1 || end - content->first == 1;
    for (int at = 0; at < WEIR_MIN(content->len, place.width + 1); at += 8) {
        struct field part = {place.offset + (relative ? 0 : content->first) + at,
                             WEIR_MIN(content->len - at, 8), place.version};
        struct weir_op op = test_of(part, WEIR_TEST_EQUAL, 0);

        op.number.last_offset = place.offset + end - content->len + at;
        op.number.mask = 0;
        for (int i = at; i < at + part.width; i++) {
            bool folded = check->nocase && weir_is_letter(check->bytes[i]);
            uint8_t mask = folded ? 0xff ^ WEIR_CASE_BIT : 0xff;

            op.number.mask = op.number.mask << 8 | mask;
            op.number.value = op.number.value << 8 | (check->bytes[i] & mask);
        }
        add(rule, op);
    }
}

/* True if at most an eighth of all values pass. */
static bool is_narrow(const struct weir_op *op)
{
    const struct weir_number *number = &op->number;
    uint64_t most = (number->mask & UINT64_MAX >> (64 - 8 * number->width)) >> number->shift;
    uint32_t test = number->test & ~WEIR_TEST_EQUAL;

    if (op->flags & WEIR_OP_NEGATED)
        return false;
    return !test || (test == WEIR_TEST_LESS && number->value <= most / 8) ||
           (test == WEIR_TEST_GREATER && number->value >= most - most / 8);
}

static void add_byte_test(struct weir_rule *rule, struct field place, struct weir_op op)
{
    if ((op.flags & WEIR_OP_RELATIVE) || op.number.offset < 0)
        return;
    rule->selective |= is_narrow(&op);
    op.kind = WEIR_OP_HEADER;
    op.flags |= place.version;
    op.number.last_offset =
        place.offset + WEIR_MIN(op.number.offset, place.width - (int)op.number.width);
    op.number.offset += place.offset;
    add(rule, op);
}

static void read_buffer(const weir_buffer *engine, struct field place, struct weir_rule *rule)
{
    struct weir_rule as_payload = {0};

    for (const SigMatchData *keyword = engine->smd; keyword; keyword = weir_next_keyword(keyword)) {
        if (weir_keyword_is(keyword, "content"))
            weir_read_content(keyword->ctx, &as_payload);
        else if (weir_keyword_is(keyword, "byte_test"))
            weir_read_byte_test(keyword->ctx, &as_payload);
    }
    for (size_t i = 0; i < as_payload.check_count; i++) {
        const struct weir_check *check = &as_payload.checks[i];

        if (check->op.kind == WEIR_OP_CONTENT)
            add_content(rule, place, check);
        else if (check->op.kind == WEIR_OP_TEST)
            add_byte_test(rule, place, check->op);
    }
}

bool weir_read_buffers(const Signature *signature, struct weir_rule *rule)
{
    for (const weir_buffer *engine = weir_first_buffer(signature); engine;
         engine = weir_next_buffer(engine)) {
        const struct buffer *buffer = buffer_of(engine);

        if (!buffer)
            continue;
        if (!buffer->places[0].width)
            return false;
        rule->scope.excludes |= buffer->excludes;
        for (size_t i = 0; i < WEIR_COUNT(buffer->places) && buffer->places[i].width; i++)
            read_buffer(engine, buffer->places[i], rule);
    }
    return true;
}
