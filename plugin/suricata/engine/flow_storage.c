// SPDX-License-Identifier: GPL-2.0-only
#include "suricata/engine/flow_storage.h"

#include "core/log.h"

#include "util-byte.h"
#include "util-misc.h"

/* Suricata's defaults, which none of its headers has. */
#define DEFAULT_MEMCAP (32 << 20)
#define DEFAULT_HASH_SIZE 65536

static size_t own_bytes;

bool weir_flow_storage_add(FlowStorageId *storage, const char *name, void (*release)(void *))
{
    *storage = FlowStorageRegister(name, sizeof(void *), NULL, release);
    if (storage->id < 0)
        return false;
    own_bytes += sizeof(void *);
    return true;
}

/* The hash table counts against the cap too. */
static uint64_t table_bytes(void)
{
    const char *text = NULL;
    uint32_t buckets = 0;

    if (!SCConfGet("flow.hash-size", &text) || !text ||
        StringParseUint32(&buckets, 10, 0, text) <= 0 || !buckets)
        buckets = DEFAULT_HASH_SIZE;
    return (uint64_t)buckets * sizeof(FlowBucket);
}

void weir_flow_storage_make_room(void)
{
    uint64_t cap = DEFAULT_MEMCAP, table = table_bytes();
    const char *text = NULL;
    char raised[32];

    /* A cap that Suricata refuses stays as it is, so that its message names the operator's own. */
    if (!own_bytes ||
        (SCConfGet("flow.memcap", &text) && (!text || ParseSizeStringU64(text, &cap) < 0)) ||
        cap < table)
        return;

    uint64_t flows = (cap - table) / (sizeof(Flow) + FlowStorageSize() - own_bytes);

    if (__builtin_add_overflow(cap, flows * own_bytes, &cap))
        return;
    snprintf(raised, sizeof(raised), "%" PRIu64, cap);
    if (!SCConfSetFinal("flow.memcap", raised))
        weir_log(WEIR_LOG_WARNING, "out of memory: fewer flows fit in flow.memcap");
}
