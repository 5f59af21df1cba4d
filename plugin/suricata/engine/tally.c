// SPDX-License-Identifier: GPL-2.0-only
#include "suricata/engine/compat.h"

#include "core/text.h"
#include "suricata/engine/plugin.h"
#include "suricata/engine/tally.h"

#define CULPRIT_BITS 10
#define CULPRITS (1U << CULPRIT_BITS)
#define PROBES 8
#define CACHE_LINE 64

struct culprit {
    weir_blame key;
    uint64_t packets;
};

/* Only its worker writes it. */
struct weir_tally {
    struct weir_tally *next;
    uint32_t reloads; /* as of the culprits */
    uint64_t kept[WEIR_IFACES][WEIR_CAUSES];
    struct culprit culprits[CULPRITS];
} __attribute__((aligned(CACHE_LINE)));

static struct weir_tally *tallies;
static uint32_t reloads;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct weir_traffic at_reload;

#define EACH_TALLY(tally)                                                                          \
    for (const struct weir_tally *tally = __atomic_load_n(&tallies, __ATOMIC_ACQUIRE); (tally);    \
         (tally) = (tally)->next)

struct weir_tally *weir_tally_new(void)
{
    struct weir_tally *tally = aligned_alloc(CACHE_LINE, sizeof(*tally));

    if (!tally)
        return NULL;
    memset(tally, 0, sizeof(*tally));
    pthread_mutex_lock(&lock);
    tally->next = tallies;
    __atomic_store_n(&tallies, tally, __ATOMIC_RELEASE);
    pthread_mutex_unlock(&lock);
    return tally;
}

/* In a crowded table the cheapest culprit gives way, so a costly one is never shut out. */
void weir_tally_add_culprit(struct weir_tally *tally, weir_blame blame)
{
    uint32_t first = weir_mix(0, blame) >> (64 - CULPRIT_BITS);
    struct culprit *cheapest = &tally->culprits[first];

    if (tally->reloads != WEIR_READ(reloads)) {
        memset(tally->culprits, 0, sizeof(tally->culprits));
        __atomic_store_n(&tally->reloads, WEIR_READ(reloads), __ATOMIC_RELEASE);
    }
    for (uint32_t probe = 0; probe < PROBES; probe++) {
        struct culprit *culprit = &tally->culprits[(first + probe) % CULPRITS];

        if (culprit->key == blame) {
            WEIR_WRITE(culprit->packets, culprit->packets + 1);
            return;
        }
        if (culprit->packets < cheapest->packets)
            cheapest = culprit;
    }
    *cheapest = (struct culprit){blame, 1};
}

void weir_tally_add(struct weir_tally *tally, size_t interface, weir_blame blame)
{
    uint64_t *kept = &tally->kept[interface][weir_cause_of(blame)];

    WEIR_WRITE(*kept, *kept + 1);
    if (blame != weir_cause_of(blame))
        weir_tally_add_culprit(tally, blame);
}

struct weir_traffic weir_traffic_on(size_t interface)
{
    struct weir_traffic traffic = {0};
    uint64_t accounted = 0;

    EACH_TALLY (tally) {
        for (int cause = 0; cause < WEIR_CAUSES; cause++)
            traffic.kept[cause] += WEIR_READ(tally->kept[interface][cause]);
    }
    for (size_t area = 0; area < weir_plugin.kernel.work_areas; area++) {
        const struct weir_iface_counters *counters =
            &weir_plugin.kernel.work[area].by_iface[interface];

        traffic.skipped += WEIR_READ(counters->skipped);
        traffic.seen += WEIR_READ(counters->seen);
    }
    for (int cause = 0; cause < WEIR_CAUSES; cause++)
        accounted += traffic.kept[cause];
    /* The kernel also counts what the ring drops, but nothing while no program is attached. */
    traffic.seen = WEIR_MAX(traffic.seen, accounted + (weir_in_audit() ? 0 : traffic.skipped));
    return traffic;
}

struct weir_traffic weir_traffic_in_all(void)
{
    struct weir_traffic sum = {0};

    for (size_t i = 0; i < WEIR_MAX(weir_plugin.interfaces.count, (size_t)1); i++) {
        struct weir_traffic traffic = weir_traffic_on(i);

        sum.seen += traffic.seen;
        sum.skipped += traffic.skipped;
        for (int cause = 0; cause < WEIR_CAUSES; cause++)
            sum.kept[cause] += traffic.kept[cause];
    }
    return sum;
}

void weir_tally_restart(void)
{
    pthread_mutex_lock(&lock);
    at_reload = weir_traffic_in_all();
    WEIR_WRITE(reloads, reloads + 1);
    pthread_mutex_unlock(&lock);
}

static int by_key(const void *left, const void *right)
{
    const struct culprit *a = left, *b = right;

    return (a->key > b->key) - (a->key < b->key);
}

static int by_packets(const void *left, const void *right)
{
    const struct culprit *a = left, *b = right;

    return a->packets != b->packets ? (a->packets < b->packets ? 1 : -1) : by_key(left, right);
}

typedef WEIR_VECTOR(struct culprit) culprit_list;

static culprit_list rank_culprits(void)
{
    culprit_list list = {0};
    size_t count = 0;

    EACH_TALLY (tally) {
        bool is_current = __atomic_load_n(&tally->reloads, __ATOMIC_ACQUIRE) == reloads;

        for (size_t i = 0; is_current && i < CULPRITS; i++) {
            if (tally->culprits[i].packets && !WEIR_PUSH(list, tally->culprits[i]))
                break;
        }
    }
    if (!list.count)
        return list;
    qsort(list.items, list.count, sizeof(*list.items), by_key);
    for (size_t i = 0; i < list.count; i++) {
        if (count && list.items[count - 1].key == list.items[i].key)
            list.items[count - 1].packets += list.items[i].packets;
        else
            list.items[count++] = list.items[i];
    }
    list.count = count;
    qsort(list.items, list.count, sizeof(*list.items), by_packets);
    return list;
}

static json_t *name_setting(enum weir_culprit_kind kind, uint32_t id)
{
    switch (kind) {
    case WEIR_CULPRIT_DEPTH:
        return json_string("stream.reassembly.depth");
    case WEIR_CULPRIT_PROTOCOL_DEPTH:
        return json_sprintf("app-layer.protocols.%s.stream-depth", AppProtoToString(id));
    case WEIR_CULPRIT_FILE_DEPTH:
        return json_string("file-store.stream-depth");
    case WEIR_CULPRIT_ENCRYPTION:
        return json_sprintf("app-layer.protocols.%s.encryption-handling", AppProtoToString(id));
    case WEIR_CULPRIT_FRAME_LOG:
        return json_string("eve-log.types.frame");
    case WEIR_CULPRIT_OS_POLICY:
        return json_string("host-os-policy");
    case WEIR_CULPRIT_PCAP_LOG:
        return json_string("pcap-log");
    case WEIR_CULPRIT_SPANNING:
        return json_string("livedev.use-for-tracking");
    case WEIR_CULPRIT_MAX_FLOWS:
        return json_string("weir.offload.max-flows");
    case WEIR_CULPRIT_MEMCAP:
        return json_string("stream.reassembly.memcap");
    case WEIR_CULPRIT_THIRD_VLAN:
        return json_string("vlan.use-for-tracking");
    default:
        return json_string("af-packet");
    }
}

static json_t *describe_culprit(struct culprit culprit)
{
    enum weir_culprit_kind kind = culprit.key >> 8 & 0xff;
    uint32_t id = culprit.key >> 32;
    json_t *item = json_pack("{s:I}", "packets", (json_int_t)culprit.packets);

    if (kind == WEIR_CULPRIT_RULE || kind == WEIR_CULPRIT_TLS_RULE)
        json_object_set_new(item, "sid", json_integer(id));
    else if (kind == WEIR_CULPRIT_OVER_BUDGET)
        json_object_set_new(item, "over_budget", json_true());
    else
        json_object_set_new(item, "setting", name_setting(kind, id));
    if (kind == WEIR_CULPRIT_TLS_RULE)
        json_object_set_new(item, "tls", json_true());
    if (kind == WEIR_CULPRIT_INTERFACE)
        json_object_set_new(item, "interface",
                            weir_json_text(weir_plugin.interfaces.items[id].name));
    return item;
}

json_t *weir_tally_describe(size_t most)
{
    json_t *culprits = json_array();

    pthread_mutex_lock(&lock);

    culprit_list list = rank_culprits();
    struct weir_traffic before = at_reload, now = weir_traffic_in_all();

    pthread_mutex_unlock(&lock);
    for (size_t i = 0; i < WEIR_MIN(list.count, most); i++)
        json_array_append_new(culprits, describe_culprit(list.items[i]));
    free(list.items);
#define SINCE(member) (json_int_t)(now.member - before.member)
    return json_pack("{s:I, s:I, s:I, s:I, s:I, s:o}", "seen_packets", SINCE(seen),
                     "skipped_packets", SINCE(skipped), "kept_rule", SINCE(kept[WEIR_CAUSE_RULE]),
                     "kept_setting", SINCE(kept[WEIR_CAUSE_SETTING]), "kept_paused",
                     SINCE(kept[WEIR_CAUSE_PAUSED]), "kept_by", culprits);
}
