// SPDX-License-Identifier: GPL-2.0-only
#include "suricata/offload/precheck.h"

#include "suricata/offload/pattern.h"

static const struct weir_precheck none;

static struct weir_precheck of_content(const struct weir_check *check, int32_t offset)
{
    struct weir_precheck precheck = {.offset = offset};

    for (int i = 0; i < check->op.content.len && i < (int)sizeof(precheck.mask); i++) {
        uint32_t mask = weir_byte_mask(check->bytes[i], check->nocase);

        precheck.mask |= mask << 8 * i;
        precheck.value |= (check->bytes[i] & mask) << 8 * i;
    }
    return precheck;
}

/* A number that leads into the payload is small, so its high bits are 0. */
static struct weir_precheck of_jump(const struct weir_op *op)
{
    const struct weir_number *number = &op->number;

    if (!weir_jumps_far(number))
        return none;

    uint32_t most = WEIR_PAYLOAD_MAX - WEIR_MIN(number->post_offset, 0);
    uint32_t high = ~(UINT32_MAX >> __builtin_clz(most));

    return (struct weir_precheck){.offset = number->offset,
                                  .mask =
                                      op->flags & WEIR_OP_LITTLE ? high : __builtin_bswap32(high)};
}

/* Its offset is from the cursor if the check is relative. */
static struct weir_precheck of_check(const struct weir_check *check)
{
    const struct weir_op *op = &check->op;
    const struct weir_content *content = &op->content;

    if (op->kind == WEIR_OP_JUMP)
        return of_jump(op);
    if (!weir_is_required(op))
        return none;

    int32_t first = op->flags & WEIR_OP_RELATIVE ? content->distance : content->first;

    return content->limit - first == content->len ? of_content(check, first) : none;
}

static bool moves_cursor(const struct weir_op *op)
{
    return weir_is_required(op) || op->kind == WEIR_OP_JUMP || op->kind == WEIR_OP_OPAQUE;
}

struct weir_precheck weir_precheck_choose(const struct weir_rule *rule, size_t anchor)
{
    struct weir_precheck best = none;
    bool at_anchor = false; /* the cursor stands at its end */

    for (size_t i = 0; i < rule->check_count; i++) {
        const struct weir_check *check = &rule->checks[i];
        struct weir_precheck precheck = of_check(check);

        if (weir_is_required(&check->op) && (check->op.flags & WEIR_OP_AT_END)) {
            precheck = of_content(check, -check->op.content.len);
            precheck.from_end = true;
        } else if ((check->op.flags & WEIR_OP_RELATIVE) && at_anchor) {
            precheck.offset += rule->checks[anchor].op.content.len;
            precheck.from_anchor = true;
        } else if (check->op.flags & WEIR_OP_RELATIVE) {
            precheck = none;
        }
        if (i != anchor && __builtin_popcount(precheck.mask) > __builtin_popcount(best.mask))
            best = precheck;
        if (moves_cursor(&check->op))
            at_anchor = i == anchor;
    }
    return best;
}
