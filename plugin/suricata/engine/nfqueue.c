// SPDX-License-Identifier: GPL-2.0-only
/* Shows the queue's structures in headers that were configured without it. No layout changes. */
#define NFQ 1
#include "suricata/engine/nfqueue.h"

#include "core/log.h"
#include "suricata/engine/plugin.h"
#include "suricata/offload/parking.h"

#include "packet.h"

#include <netinet/ip6.h>

static struct weir_parking *parkings[WEIR_IFACES];
static __thread struct weir_parking *own_parking; /* of the queue that this thread reads */
static __thread bool has_workers;                 /* other threads inspect what this one reads */

/* Suricata's own functions, which ours call. */
static struct {
    TmModule receive, decode;
    void (*release)(Packet *);
} wrapped;

static const NFQPacketVars *vars_of(const Packet *packet)
{
    return &(packet->root ? packet->root : packet)->nfq_v;
}

size_t weir_nfqueue_index(const Packet *packet)
{
    return vars_of(packet)->nfq_index;
}

uint32_t weir_nfqueue_id(const Packet *packet)
{
    return (uint32_t)vars_of(packet)->id;
}

/* Nothing is parked behind a hit on a drop rule. This is for what the kernel cannot foresee: a
 * packet that it could not read drops the flow, or Suricata has forgotten the flow meanwhile. */
void weir_nfqueue_after_packet(const Packet *packet)
{
    const Flow *flow = packet->flow;

    /* The flow inside a tunnel is not the one that the kernel follows. */
    if (!PacketCheckAction(packet, ACTION_DROP) || PKT_IS_PSEUDOPKT(packet) ||
        packet->recursion_level)
        return;
    if (!flow || (flow->flags & FLOW_ACTION_DROP) || flow->todstpktcnt + flow->tosrcpktcnt == 1)
        weir_parking_recall(parkings[weir_nfqueue_index(packet)], weir_nfqueue_id(packet));
}

/* With nfq.batchcount Suricata holds verdicts back, and parked packets would overtake those. Only
 * the workers run mode does, in which this thread alone uses the cache. */
static void send_cached_verdicts(struct weir_parking *parking, NFQQueueVars *queue)
{
    if (!queue->verdict_cache.len)
        return;
    weir_parking_send_batch(parking, queue->verdict_cache.packet_id, queue->verdict_cache.verdict,
                            queue->verdict_cache.mark_valid ? &queue->verdict_cache.mark : NULL);
    queue->verdict_cache.len = 0;
    queue->verdict_cache.mark_valid = 0;
}

/* Every packet ends here, and has had its verdict when Suricata's function returns. */
static void on_release(Packet *packet)
{
    size_t index = packet->nfq_v.nfq_index;
    uint32_t id = (uint32_t)packet->nfq_v.id;

    packet->ReleasePacket = WEIR_READ(wrapped.release);
    packet->ReleasePacket(packet);
    if (weir_parking_is_awaited(parkings[index], id))
        send_cached_verdicts(parkings[index], NFQGetQueue((int)index));
    weir_parking_finished(parkings[index], id);
}

/* Suricata finds the ports behind any chain of IPv6 extension headers, but the kernel does not. */
static void tie_to_flow(const Packet *packet)
{
    const uint8_t *ip = GET_PKT_DATA(packet);
    const uint16_t ports[] = {htons(packet->sp), htons(packet->dp)};
    struct weir_frame frame = {
        .key = {.proto = packet->proto, .version = 6, .iface = weir_nfqueue_index(packet)}};
    struct weir_cursor cursor;

    if (!(packet->flags & PKT_WANTS_FLOW) || packet->src.family != AF_INET6 ||
        ip[offsetof(struct ip6_hdr, ip6_nxt)] == packet->proto)
        return;
    memcpy(cursor.addr, ip + offsetof(struct ip6_hdr, ip6_src), sizeof(cursor.addr));
    weir_order_ends(&cursor, (const uint8_t *)ports, &frame);
    weir_parking_tie(own_parking, weir_nfqueue_id(packet),
                     weir_key_hash(&frame.key, weir_plugin.kernel.control->seed));
}

/* True if another worker than its flow's may have the last word on it. What waited for that one
 * would be overtaken by the flow's next packet. Each such packet holds its flow, so a later one of
 * the flow's own worker comes before any that is parked. */
static bool may_change_worker(const Packet *packet)
{
    return has_workers && (!(packet->flags & PKT_WANTS_FLOW) || WEIR_IS_TUNNEL(packet) ||
                           (packet->proto != IPPROTO_TCP && packet->proto != IPPROTO_UDP));
}

static TmEcode on_decode(ThreadVars *thread, Packet *packet, void *data)
{
    TmEcode result = wrapped.decode.Func(thread, packet, data);

    if (!own_parking)
        return result;
    if (!WEIR_READ(wrapped.release))
        WEIR_WRITE(wrapped.release, packet->ReleasePacket);
    packet->ReleasePacket = on_release;
    tie_to_flow(packet);
    weir_parking_received(own_parking, weir_nfqueue_id(packet), may_change_worker(packet));
    /* Other flows need not wait for this packet's worker. */
    if (has_workers)
        weir_parking_release(own_parking);
    return result;
}

static void start_queue(size_t index)
{
    struct weir_capture_interface *interface = &weir_plugin.interfaces.items[index];
    const NFQQueueVars *queue = NFQGetQueue((int)index);

    if (weir_parking_start(parkings[index], queue->fd, &interface->reason) < 0) {
        weir_parking_stop(parkings[index]);
        interface->attach = WEIR_ATTACH_NONE;
        weir_log(WEIR_LOG_WARNING, "offload is off on %s: %s", interface->name,
                 interface->reason.text);
        return;
    }
    interface->sockets = 1;
    own_parking = parkings[index];
    has_workers = queue->use_mutex;
}

/* Suricata's function opens the queue, and blocks all signals in this thread. */
static TmEcode on_receiver_init(ThreadVars *thread, const void *settings, void **data)
{
    TmEcode result = wrapped.receive.ThreadInit(thread, settings, data);

    for (size_t i = 0; result == TM_ECODE_OK && i < weir_plugin.interfaces.count; i++) {
        if (NFQGetThread((int)i) == settings)
            start_queue(i);
    }
    return result;
}

static TmEcode on_receiver_end(ThreadVars *thread, void *data)
{
    if (own_parking)
        weir_parking_stop(own_parking);
    return wrapped.receive.ThreadDeinit(thread, data);
}

static uint32_t number_setting(const char *name)
{
    intmax_t value = 0;

    return SCConfGetInt(name, &value) == 1 ? (uint32_t)value : 0;
}

static int read_accept(struct weir_accept *accept, struct weir_error *error)
{
    const char *mode = NULL;

    if (SCConfGet("nfq.mode", &mode) != 1 || !mode || !strcmp(mode, "accept"))
        *accept = (struct weir_accept){.verdict = NF_ACCEPT};
    else if (!strcmp(mode, "route"))
        *accept = (struct weir_accept){.verdict = NF_QUEUE_NR(number_setting("nfq.route-queue"))};
    else if (!strcmp(mode, "repeat"))
        *accept = (struct weir_accept){NF_REPEAT, number_setting("nfq.repeat-mark"),
                                       number_setting("nfq.repeat-mask")};
    else
        return weir_fail(error, EINVAL, "weir does not know nfq.mode %s", mode);
    return 0;
}

static int add_queue(int index, struct weir_accept accept, struct weir_error *error)
{
    const NFQQueueVars *queue = NFQGetQueue(index);
    struct weir_capture_interface *interface = &weir_plugin.interfaces.items[index];

    if (!queue)
        return weir_fail(error, EINVAL, "%s is not a queue", LiveGetDeviceName(index));
    *interface = (struct weir_capture_interface){.attach = WEIR_ATTACH_NFQUEUE, .link_fd = -1};
    snprintf(interface->name, sizeof(interface->name), "NFQ#%u", queue->queue_num);
    parkings[index] = weir_parking_new(&weir_plugin.kernel, index, queue->queue_num, accept, error);
    return parkings[index] ? 0 : -ENOMEM;
}

int weir_nfqueue_attach(struct weir_error *error)
{
    struct weir_accept accept = {0};
    int count = LiveGetDeviceCount(), result = read_accept(&accept, error);

    for (int i = 0; !result && i < count; i++)
        result = add_queue(i, accept, error);
    if (result < 0) {
        for (int i = 0; i < count; i++)
            weir_parking_free(parkings[i]);
        return result;
    }
    weir_plugin.interfaces.count = count;
    weir_plugin.interfaces.watch_fd = -1;
    wrapped.receive = tmm_modules[TMM_RECEIVENFQ];
    wrapped.decode = tmm_modules[TMM_DECODENFQ];
    tmm_modules[TMM_RECEIVENFQ].ThreadInit = on_receiver_init;
    tmm_modules[TMM_RECEIVENFQ].ThreadDeinit = on_receiver_end;
    tmm_modules[TMM_DECODENFQ].Func = on_decode;
    return 0;
}
