// SPDX-License-Identifier: GPL-2.0-only
#include "suricata/offload/parking.h"

#include "core/log.h"

#include <arpa/inet.h>
#include <bpf/bpf.h>
#include <bpf/libbpf.h>
#include <fcntl.h>
#include <libmnl/libmnl.h>
#include <linux/netfilter.h>
#include <linux/netfilter/nfnetlink_queue.h>
#include <linux/sock_diag.h>

#define FLOW_BUCKETS 4096
#define VERDICTS_AT_ONCE 64
#define VERDICT_SIZE_MAX 40
#define SEND_TRIES 4

/* Waking for each packet would cost as much as Suricata does, so the thread lets them gather. */
#define LINGER_US 300
/* If fewer come meanwhile, their senders may be waiting for them, so lingering stops for a time. */
#define LINGER_WORTH 4
#define LINGER_REST_SECONDS 0.02
#define IDLE_MS 200
#define LOST_CHECK_SECONDS 0.02

/* The plugin's part of an entry in the ring. Each flow has a circular list of them, from its first
 * packet that Suricata has not finished. No list is shared: a packet that waited for another flow's
 * worker would be overtaken by the next of its own. */
struct place {
    struct place *next;       /* NULL unless it is listed */
    struct place *other_flow; /* in a list's last: the last of the bucket's next list */
    bool finished, recalled;
};

struct weir_parking {
    const struct weir_kernel *kernel;
    struct weir_queue *queue;
    struct weir_accept accept;
    uint16_t number;
    int wakeup_fd;
    struct ring_buffer *wakeup;
    pthread_t thread;
    bool running;

    pthread_mutex_t lock; /* for what follows; held while sending, to keep the order */
    int socket;
    uint32_t taken;        /* the entries up to this id are listed or done with */
    uint32_t taken_parked; /* how many of them were parked; wraps */
    uint32_t lost;         /* how many of the socket's drops were among them; wraps */
    struct place places[WEIR_QUEUE_RING];
    struct place *buckets[FLOW_BUCKETS];
    size_t unsent_count, unsent_size;
    char unsent[VERDICTS_AT_ONCE * VERDICT_SIZE_MAX] __attribute__((aligned(4)));
};

static void send_verdicts(struct weir_parking *parking)
{
    int tries = parking->unsent_count && parking->socket >= 0 ? SEND_TRIES : 0;

    while (tries && send(parking->socket, parking->unsent, parking->unsent_size, 0) < 0) {
        if (!--tries)
            weir_log(WEIR_LOG_WARNING, "queue %u: cannot send the verdicts of %zu packets: %s",
                     parking->number, parking->unsent_count, strerror(errno));
    }
    parking->unsent_count = parking->unsent_size = 0;
}

static void add_verdict(struct weir_parking *parking, uint16_t type, uint32_t id, uint32_t verdict,
                        const uint32_t *mark)
{
    struct nlmsghdr *message = mnl_nlmsg_put_header(parking->unsent + parking->unsent_size);
    struct nfgenmsg *netfilter = mnl_nlmsg_put_extra_header(message, sizeof(*netfilter));
    const struct nfqnl_msg_verdict_hdr header = {.verdict = htonl(verdict), .id = htonl(id)};

    message->nlmsg_type = NFNL_SUBSYS_QUEUE << 8 | type;
    message->nlmsg_flags = NLM_F_REQUEST;
    netfilter->res_id = htons(parking->number);
    mnl_attr_put(message, NFQA_VERDICT_HDR, sizeof(header), &header);
    if (mark)
        mnl_attr_put_u32(message, NFQA_MARK, htonl(*mark));
    parking->unsent_size += message->nlmsg_len;
    if (++parking->unsent_count == VERDICTS_AT_ONCE)
        send_verdicts(parking);
}

static struct place *place_of(struct weir_parking *parking, uint32_t id)
{
    return &parking->places[id % WEIR_QUEUE_RING];
}

/* A packet has no entry if it came before the filter, or found the ring full. */
static struct weir_queued entry_of(const struct weir_parking *parking, uint32_t id)
{
    struct weir_queued entry = parking->queue->ring[id % WEIR_QUEUE_RING];

    return entry.id == id ? entry : (struct weir_queued){.id = id, .kind = WEIR_QUEUED_PASSED};
}

/* One by one, since a batch verdict would also accept what Suricata's workers still hold. */
static void release_entry(struct weir_parking *parking, const struct weir_queued *entry)
{
    const struct weir_accept *accept = &parking->accept;
    uint32_t mark = (accept->mark & accept->mask) | (entry->mark & ~accept->mask);
    struct place *place = place_of(parking, entry->id);
    uint32_t verdict = place->recalled ? NF_QUEUE_NR((uint32_t)parking->number) : accept->verdict;

    add_verdict(parking, NFQNL_MSG_VERDICT, entry->id, verdict,
                verdict == NF_REPEAT ? &mark : NULL);
    *place = (struct place){0};
}

/* The kernel leaves an entry alone while its place is listed. */
static const struct weir_queued *entry_at(const struct weir_parking *parking,
                                          const struct place *place)
{
    return &parking->queue->ring[place - parking->places];
}

/* The link to the last of a flow's list. It holds NULL if the flow has none. */
static struct place **find_list(struct weir_parking *parking, uint64_t flow)
{
    struct place **list = &parking->buckets[flow % FLOW_BUCKETS];

    while (*list && entry_at(parking, *list)->flow != flow)
        list = &(*list)->other_flow;
    return list;
}

static void append(struct place **list, struct place *place)
{
    struct place *last = *list;

    place->next = last ? last->next : place;
    place->other_flow = last ? last->other_flow : NULL;
    if (last)
        last->next = place;
    *list = place;
}

static bool is_for_decoding(const struct weir_queued *entry)
{
    return entry->kind != WEIR_QUEUED_PARKED && entry->kind != WEIR_QUEUED_REPEATED;
}

/* Takes the next entry. One that is not parked is of a message that Suricata will never decode. */
static void take(struct weir_parking *parking)
{
    struct weir_queued entry = entry_of(parking, ++parking->taken);

    parking->lost += is_for_decoding(&entry);
    if (entry.kind != WEIR_QUEUED_PARKED)
        return;
    parking->taken_parked++;

    struct place **list = find_list(parking, entry.flow);

    if (*list)
        append(list, place_of(parking, entry.id));
    else
        release_entry(parking, &entry);
}

static uint32_t newest_id(const struct weir_parking *parking)
{
    return __atomic_load_n(&parking->queue->newest, __ATOMIC_ACQUIRE);
}

/* Takes entries up to the first message that Suricata has yet to read. */
static void take_due(struct weir_parking *parking)
{
    for (uint32_t newest = newest_id(parking); !weir_leq(newest, parking->taken);) {
        struct weir_queued entry = entry_of(parking, parking->taken + 1);

        if (is_for_decoding(&entry))
            break;
        take(parking);
    }
}

static void send_and_unlock(struct weir_parking *parking)
{
    uint32_t done = parking->queue->done;

    send_verdicts(parking);
    while (done != parking->taken && !place_of(parking, done + 1)->next)
        done++;
    __atomic_store_n(&parking->queue->done, done, __ATOMIC_RELEASE);
    pthread_mutex_unlock(&parking->lock);
}

void weir_parking_tie(struct weir_parking *parking, uint32_t id, uint64_t flow)
{
    struct weir_queued *entry = &parking->queue->ring[id % WEIR_QUEUE_RING];

    pthread_mutex_lock(&parking->lock);
    if (entry->id == id && entry->kind == WEIR_QUEUED_PASSED && !weir_leq(id, parking->taken))
        *entry = (struct weir_queued){id, WEIR_QUEUED_FOLLOWED, flow, entry->mark, 0};
    pthread_mutex_unlock(&parking->lock);
}

void weir_parking_received(struct weir_parking *parking, uint32_t id, bool stray)
{
    pthread_mutex_lock(&parking->lock);
    if (!weir_leq(id, parking->taken)) {
        struct weir_queued entry = entry_of(parking, id);

        while (parking->taken + 1 != id)
            take(parking);
        parking->taken = id;
        if (entry.kind == WEIR_QUEUED_FOLLOWED && !stray)
            append(find_list(parking, entry.flow), place_of(parking, id));
    }
    send_and_unlock(parking);
}

bool weir_parking_is_awaited(const struct weir_parking *parking, uint32_t id)
{
    return entry_of(parking, id).kind == WEIR_QUEUED_FOLLOWED &&
           parking->places[id % WEIR_QUEUE_RING].next;
}

void weir_parking_recall(struct weir_parking *parking, uint32_t id)
{
    pthread_mutex_lock(&parking->lock);
    if (weir_parking_is_awaited(parking, id))
        place_of(parking, id)->recalled = true;
    pthread_mutex_unlock(&parking->lock);
}

static void recall_behind(struct weir_parking *parking, const struct weir_queued *first)
{
    for (uint32_t id = newest_id(parking); !weir_leq(id, first->id); id--) {
        struct weir_queued entry = entry_of(parking, id);

        if (entry.kind == WEIR_QUEUED_PARKED && entry.flow == first->flow)
            place_of(parking, id)->recalled = true;
    }
}

static void finish(struct weir_parking *parking, uint32_t id)
{
    struct weir_queued finished = entry_of(parking, id);
    struct place **list = find_list(parking, finished.flow), *last = *list, *first = NULL;

    place_of(parking, id)->finished = true;
    if (place_of(parking, id)->recalled)
        recall_behind(parking, &finished);
    while (first != last) {
        first = last->next;

        const struct weir_queued *entry = entry_at(parking, first);

        if (entry->kind != WEIR_QUEUED_PARKED && !first->finished)
            break;
        last->next = first->next;
        if (first == last)
            *list = last->other_flow;
        if (entry->kind == WEIR_QUEUED_PARKED)
            release_entry(parking, entry);
        *first = (struct place){0};
    }
}

void weir_parking_finished(struct weir_parking *parking, uint32_t id)
{
    pthread_mutex_lock(&parking->lock);
    if (weir_parking_is_awaited(parking, id))
        finish(parking, id);
    take_due(parking);
    send_and_unlock(parking);
}

void weir_parking_release(struct weir_parking *parking)
{
    pthread_mutex_lock(&parking->lock);
    take_due(parking);
    send_and_unlock(parking);
}

void weir_parking_send_batch(struct weir_parking *parking, uint32_t id, uint32_t verdict,
                             const uint32_t *mark)
{
    pthread_mutex_lock(&parking->lock);
    add_verdict(parking, NFQNL_MSG_VERDICT_BATCH, id, verdict, mark);
    send_and_unlock(parking);
}

static bool has_untaken(const struct weir_parking *parking)
{
    return !weir_leq(__atomic_load_n(&parking->queue->parked, __ATOMIC_SEQ_CST),
                     WEIR_READ(parking->taken_parked));
}

/* Whether the socket's drops explain every message up to that id that Suricata has not decoded.
 * Else it has read one, and is held up. */
static bool are_lost(const struct weir_parking *parking, uint32_t last, uint32_t drops)
{
    int32_t unexplained = (int32_t)(drops - parking->lost);

    for (uint32_t id = parking->taken + 1; unexplained >= 0 && weir_leq(id, last); id++) {
        struct weir_queued entry = entry_of(parking, id);

        unexplained -= is_for_decoding(&entry);
    }
    return unexplained >= 0;
}

struct lost_check {
    double at;
    uint32_t newest, drops; /* as of then; newest is 0 unless the socket was empty */
};

/* A full socket loses a message after the filter has run. The next message shows that, but there
 * may be none. This acts on the check before, since the drops also count repeated packets. */
static void skip_lost(struct weir_parking *parking, struct lost_check *check)
{
    uint32_t memory[SK_MEMINFO_VARS] = {0};
    socklen_t size = sizeof(memory);

    if (!weir_is_due(&check->at, LOST_CHECK_SECONDS))
        return;
    pthread_mutex_lock(&parking->lock);
    if (check->newest && are_lost(parking, check->newest, check->drops)) {
        while (!weir_leq(check->newest, parking->taken))
            take(parking);
    }

    uint32_t newest = newest_id(parking);

    /* Under the lock, or the count could lack the drops of messages that are taken meanwhile. */
    getsockopt(parking->socket, SOL_SOCKET, SO_MEMINFO, memory, &size);
    check->newest = memory[SK_MEMINFO_RMEM_ALLOC] ? 0 : newest;
    check->drops = memory[SK_MEMINFO_DROPS];
    if (parking->taken == newest_id(parking))
        parking->lost = check->drops;
    send_and_unlock(parking);
}

static void sleep_until_parked(struct weir_parking *parking)
{
    __atomic_store_n(&parking->queue->asleep, 1, __ATOMIC_SEQ_CST);
    if (!has_untaken(parking))
        ring_buffer__poll(parking->wakeup, IDLE_MS);
    WEIR_WRITE(parking->queue->asleep, 0);
}

static void *serve(void *data)
{
    struct weir_parking *parking = data;
    struct lost_check check = {0};
    double linger_from = 0;
    uint32_t counted = 0;
    bool lingered = false;

    while (WEIR_READ(parking->running)) {
        uint32_t parked = WEIR_READ(parking->queue->parked), gathered = parked - counted;

        counted = parked;
        weir_parking_release(parking);

        bool behind_suricata = !weir_leq(parked, WEIR_READ(parking->taken_parked));
        double now = weir_monotonic_seconds();

        skip_lost(parking, &check);
        if (lingered && gathered < LINGER_WORTH)
            linger_from = now + LINGER_REST_SECONDS;
        lingered =
            behind_suricata || (gathered && gathered < VERDICTS_AT_ONCE && now >= linger_from);
        if (lingered)
            usleep(LINGER_US);
        else
            sleep_until_parked(parking);
    }
    return NULL;
}

static int ignore_record(void *context, void *record, size_t size)
{
    return 0;
}

struct weir_parking *weir_parking_new(struct weir_kernel *kernel, uint32_t index, uint16_t number,
                                      struct weir_accept accept, struct weir_error *error)
{
    struct weir_parking *parking = calloc(1, sizeof(*parking));

    if (!parking) {
        (void)weir_fail(error, ENOMEM, "out of memory");
        return NULL;
    }
    pthread_mutex_init(&parking->lock, NULL);
    parking->queue = &kernel->queues[index];
    parking->queue->repeats = accept.verdict == NF_REPEAT;
    parking->queue->repeat_mark = accept.mark;
    parking->queue->repeat_mask = accept.mask;
    parking->accept = accept;
    parking->number = number;
    parking->kernel = kernel;
    parking->socket = -1;
    kernel->control->ifaces[index].ifindex = number + 1U;

    parking->wakeup_fd =
        bpf_map_create(BPF_MAP_TYPE_RINGBUF, "weir_wakeup", 0, 0, getpagesize(), NULL);
    if (parking->wakeup_fd >= 0 &&
        bpf_map_update_elem(kernel->wakeups_fd, &index, &parking->wakeup_fd, BPF_ANY) == 0)
        parking->wakeup = ring_buffer__new(parking->wakeup_fd, ignore_record, NULL, NULL);
    if (parking->wakeup)
        return parking;
    (void)weir_fail_errno(error, "cannot make a ring buffer for queue %u", number);
    weir_parking_free(parking);
    return NULL;
}

void weir_parking_free(struct weir_parking *parking)
{
    if (!parking)
        return;
    weir_parking_stop(parking);
    ring_buffer__free(parking->wakeup);
    weir_cleanup_close(&parking->wakeup_fd);
    free(parking);
}

int weir_parking_start(struct weir_parking *parking, int socket, struct weir_error *error)
{
    /* A copy, since Suricata closes its own while packets may still be finished. */
    parking->socket = fcntl(socket, F_DUPFD_CLOEXEC, 0);
    if (parking->socket < 0)
        return weir_fail_errno(error, "cannot use the queue's socket");
    parking->running = true;
    errno = pthread_create(&parking->thread, NULL, serve, parking);
    if (errno) {
        parking->running = false;
        return weir_fail_errno(error, "cannot start a thread");
    }
    pthread_setname_np(parking->thread, "weir-queue");
    if (!weir_kernel_filter_socket(parking->kernel, socket))
        return weir_fail_errno(error, "cannot attach the socket filter");
    return 0;
}

void weir_parking_stop(struct weir_parking *parking)
{
    if (__atomic_exchange_n(&parking->running, false, __ATOMIC_RELAXED))
        pthread_join(parking->thread, NULL);
    pthread_mutex_lock(&parking->lock);
    if (parking->socket >= 0)
        close(weir_take_fd(&parking->socket));
    pthread_mutex_unlock(&parking->lock);
}
