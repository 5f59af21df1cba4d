// SPDX-License-Identifier: GPL-2.0-only
#include "suricata/engine/payload_keywords.h"

#include "suricata/engine/number.h"

#include "detect-bytejump.h"
#include "detect-bytetest.h"
#include "detect-content.h"
#include "detect-isdataat.h"
#include "detect-rpc.h"

#ifndef DETECT_CONTENT_WITHIN2DEPTH
#define DETECT_CONTENT_WITHIN2DEPTH 0
#define DETECT_CONTENT_DISTANCE2OFFSET 0
#endif

#define CONTENT_VARIABLES                                                                          \
    (DETECT_CONTENT_OFFSET_VAR | DETECT_CONTENT_DEPTH_VAR | DETECT_CONTENT_DISTANCE_VAR |          \
     DETECT_CONTENT_WITHIN_VAR)
#define CONTENT_UNDERSTOOD                                                                         \
    (CONTENT_VARIABLES | DETECT_CONTENT_NOCASE | DETECT_CONTENT_NEGATED | DETECT_CONTENT_OFFSET |  \
     DETECT_CONTENT_DEPTH | DETECT_CONTENT_DISTANCE | DETECT_CONTENT_WITHIN |                      \
     DETECT_CONTENT_STARTS_WITH | DETECT_CONTENT_ENDS_WITH | DETECT_CONTENT_RAWBYTES |             \
     DETECT_CONTENT_REPLACE | DETECT_CONTENT_RELATIVE_NEXT | DETECT_CONTENT_WITHIN2DEPTH |         \
     DETECT_CONTENT_DISTANCE2OFFSET | DETECT_CONTENT_FAST_PATTERN |                                \
     DETECT_CONTENT_FAST_PATTERN_ONLY | DETECT_CONTENT_FAST_PATTERN_CHOP | DETECT_CONTENT_MPM |    \
     DETECT_CONTENT_NO_DOUBLE_INSPECTION_REQUIRED)
#define ISDATAAT_UNDERSTOOD (ISDATAAT_RELATIVE | ISDATAAT_RAWBYTES | ISDATAAT_NEGATED)
#define TEST_UNDERSTOOD                                                                            \
    (DETECT_BYTETEST_LITTLE | DETECT_BYTETEST_BIG | DETECT_BYTETEST_RELATIVE |                     \
     DETECT_BYTETEST_BITMASK)
#define JUMP_UNDERSTOOD                                                                            \
    (DETECT_BYTEJUMP_BEGIN | DETECT_BYTEJUMP_END | DETECT_BYTEJUMP_LITTLE | DETECT_BYTEJUMP_BIG |  \
     DETECT_BYTEJUMP_RELATIVE | DETECT_BYTEJUMP_ALIGN)

bool weir_read_opaque(const void *data, struct weir_rule *rule)
{
    return weir_add_check(rule, (struct weir_check){.op.kind = WEIR_OP_OPAQUE});
}

static bool is_modest(int64_t offset)
{
    return offset > -WEIR_UNBOUNDED / 2 && offset < WEIR_UNBOUNDED / 2;
}

/* False if the content's place depends on something that the kernel does not know. */
static bool place_content(const DetectContentData *data, struct weir_op *op)
{
    bool within = data->flags & DETECT_CONTENT_WITHIN;
    int64_t reach = (int64_t)data->distance + data->within;

    /* Suricata takes a limit below the start of the buffer as none. */
    if ((data->flags & CONTENT_VARIABLES) || !is_modest(data->distance) || !is_modest(reach) ||
        (within && reach < 0))
        return false;
    op->content.first = data->offset;
    if (data->depth)
        op->content.limit = data->depth;
    if (within || (data->flags & DETECT_CONTENT_DISTANCE))
        op->flags |= WEIR_OP_RELATIVE;
    if (data->flags & DETECT_CONTENT_DISTANCE)
        op->content.distance = data->distance;
    if (within)
        op->content.limit = (int32_t)WEIR_MIN(op->content.limit, reach);
    return true;
}

bool weir_read_content(const void *content, struct weir_rule *rule)
{
    const DetectContentData *data = content;
    struct weir_check check = {
        .op = {.kind = WEIR_OP_CONTENT,
               .content = {.len = data->content_len, .limit = WEIR_UNBOUNDED}},
        .bytes = data->content,
        .nocase = data->flags & DETECT_CONTENT_NOCASE,
    };
    bool placed = place_content(data, &check.op);

    if (data->flags & ~CONTENT_UNDERSTOOD)
        return weir_read_opaque(content, rule);
    if (data->flags & DETECT_CONTENT_ENDS_WITH)
        check.op.flags |= WEIR_OP_AT_END;
    if (data->flags & DETECT_CONTENT_NEGATED) {
        if (!placed || (check.op.flags & WEIR_OP_AT_END))
            return true;
        check.op.flags |= WEIR_OP_NEGATED;
    }
    return weir_add_check(rule, check);
}

bool weir_read_byte_test(const void *test, struct weir_rule *rule)
{
    static const uint32_t tests[] = {
        [DETECT_BYTETEST_OP_LT] = WEIR_TEST_LESS,
        [DETECT_BYTETEST_OP_GT] = WEIR_TEST_GREATER,
        [DETECT_BYTETEST_OP_EQ] = WEIR_TEST_EQUAL,
        [DETECT_BYTETEST_OP_AND] = WEIR_TEST_AND,
        [DETECT_BYTETEST_OP_OR] = WEIR_TEST_LESS | WEIR_TEST_GREATER, /* it is an exclusive or */
        [DETECT_BYTETEST_OP_GE] = WEIR_TEST_GREATER | WEIR_TEST_EQUAL,
        [DETECT_BYTETEST_OP_LE] = WEIR_TEST_LESS | WEIR_TEST_EQUAL,
    };
    const DetectBytetestData *data = test;
    bool masked = data->flags & DETECT_BYTETEST_BITMASK;

    if ((data->flags & ~TEST_UNDERSTOOD) || data->nbytes < 1 || data->nbytes > 8 ||
        data->op >= WEIR_COUNT(tests) || !tests[data->op] || !is_modest(data->offset))
        return true;

    struct weir_op op = {
        .kind = WEIR_OP_TEST,
        .flags = (data->flags & DETECT_BYTETEST_RELATIVE ? WEIR_OP_RELATIVE : 0) |
                 (data->flags & DETECT_BYTETEST_LITTLE ? WEIR_OP_LITTLE : 0) |
                 (data->neg_op ? WEIR_OP_NEGATED : 0),
        .number = {.offset = data->offset,
                   .width = data->nbytes,
                   .test = tests[data->op],
                   .shift = masked ? data->bitmask_shift_count : 0,
                   .mask = masked ? data->bitmask : UINT64_MAX,
                   .value = data->value},
    };

    return weir_add_check(rule, (struct weir_check){.op = op});
}

bool weir_read_byte_jump(const void *jump, struct weir_rule *rule)
{
    const DetectBytejumpData *data = jump;

    /* Wider values could overflow, which Suricata does in its own way. */
    if ((data->flags & ~JUMP_UNDERSTOOD) || data->nbytes < 1 || data->nbytes > 4 ||
        !is_modest(data->offset))
        return weir_read_opaque(jump, rule);

    struct weir_op op = {
        .kind = WEIR_OP_JUMP,
        .flags = (data->flags & DETECT_BYTEJUMP_RELATIVE ? WEIR_OP_RELATIVE : 0) |
                 (data->flags & DETECT_BYTEJUMP_LITTLE ? WEIR_OP_LITTLE : 0) |
                 (data->flags & DETECT_BYTEJUMP_BEGIN ? WEIR_OP_AT_START : 0) |
                 (data->flags & DETECT_BYTEJUMP_END ? WEIR_OP_AT_END : 0) |
                 (data->flags & DETECT_BYTEJUMP_ALIGN ? WEIR_OP_ALIGN : 0),
        .number = {.offset = data->offset,
                   .width = data->nbytes,
                   .value = data->multiplier,
                   .post_offset = data->post_offset},
    };

    return weir_add_check(rule, (struct weir_check){.op = op});
}

static bool limit_length(struct weir_rule *rule, int64_t min, int64_t max)
{
    rule->min_len = (int32_t)WEIR_MAX(rule->min_len, min);
    rule->max_len = (int32_t)WEIR_MIN(rule->max_len, max);
    return true;
}

bool weir_read_isdataat(const void *isdataat, struct weir_rule *rule)
{
    const DetectIsdataatData *data = isdataat;
    bool negated = data->flags & ISDATAAT_NEGATED;
    struct weir_op op = {.kind = WEIR_OP_DATA_AT,
                         .flags = negated ? WEIR_OP_NEGATED : 0,
                         .number.offset = data->dataat};

    if (data->flags & ~ISDATAAT_UNDERSTOOD)
        return true;
    if (data->flags & ISDATAAT_RELATIVE)
        return weir_add_check(rule, (struct weir_check){.op = op});
    return negated ? limit_length(rule, 0, data->dataat)
                   : limit_length(rule, WEIR_MIN(data->dataat + 1U, WEIR_PAYLOAD_MAX), INT32_MAX);
}

bool weir_read_dsize(const void *dsize, struct weir_rule *rule)
{
    struct weir_range range = weir_range_of(WEIR_COMPARISON(*(const DetectU16Data *)dsize));

    return limit_length(rule, (int64_t)WEIR_MIN(range.min, WEIR_PAYLOAD_MAX),
                        (int64_t)WEIR_MIN(range.max, WEIR_PAYLOAD_MAX));
}

bool weir_read_rpc(const void *rpc, struct weir_rule *rule)
{
    uint32_t program = htonl(((const DetectRpcData *)rpc)->program);
    struct weir_content place = {.len = sizeof(program), .first = offsetof(RpcMsg, prog)};

    if (rule->check_count == WEIR_OPS_MAX)
        return true;

    struct weir_check *check = &rule->checks[rule->check_count++];

    /* Over TCP the message follows its length, of four bytes. */
    place.limit = place.first + 4 + place.len;
    *check = (struct weir_check){.op = {.kind = WEIR_OP_CONTENT, .content = place}};
    check->bytes = memcpy(check->own_bytes, &program, sizeof(program));
    return true;
}

void weir_read_fast_pattern(const Signature *signature, struct weir_rule *rule)
{
    WEIR_EACH_KEYWORD (keyword, signature, DETECT_SM_LIST_PMATCH) {
        const DetectContentData *data = (const DetectContentData *)keyword->ctx;

        if (!weir_keyword_is(keyword, "content") || !(data->flags & DETECT_CONTENT_MPM) ||
            (data->flags & (DETECT_CONTENT_NEGATED | ~CONTENT_UNDERSTOOD)))
            continue;

        bool cut = data->flags & DETECT_CONTENT_FAST_PATTERN_CHOP;
        struct weir_check check = {
            .op = {.kind = WEIR_OP_CONTENT,
                   .content = {.len = cut ? data->fp_chop_len : data->content_len,
                               .limit = WEIR_UNBOUNDED}},
            .bytes = data->content + (cut ? data->fp_chop_offset : 0),
            .nocase = true,
        };

        weir_add_check(rule, check);
    }
}
