/* SPDX-License-Identifier: GPL-2.0-only */
/* Gives the verdicts for the packets that the kernel program parked in one NFQUEUE. A packet waits
 * until Suricata has read every message before it, and has finished those of its flow. So no flow
 * is reordered, and nothing moves while Suricata does not. Any thread may call these. */
#pragma once

#include "suricata/offload/kernel.h"

/* What Suricata answers for a packet that it lets through. */
struct weir_accept {
    uint32_t verdict;
    uint32_t mark, mask; /* with NF_REPEAT */
};

struct weir_parking;

/* For the kernel's queue of that index. Needs the rights to load programs. */
struct weir_parking *weir_parking_new(struct weir_kernel *kernel, uint32_t index, uint16_t number,
                                      struct weir_accept accept, struct weir_error *error);
void weir_parking_free(struct weir_parking *parking);

/* Puts the program on the queue's socket. Starts a thread, which has the caller's signal mask. */
int weir_parking_start(struct weir_parking *parking, int socket, struct weir_error *error);
void weir_parking_stop(struct weir_parking *parking);

/* Gives the hash of its flow's key to a packet whose headers the kernel could not read, so that
 * none overtakes it. Call before weir_parking_received(). */
void weir_parking_tie(struct weir_parking *parking, uint32_t id, uint64_t flow);

/* Call for each message that Suricata reads, in their order. Those left out were lost. Nothing
 * waits for a stray, a packet that may finish out of its flow's order. */
void weir_parking_received(struct weir_parking *parking, uint32_t id, bool stray);

/* The packets that are parked behind this one will go through the queue again, to Suricata. Its
 * flow must no longer be skipped when it is finished. */
void weir_parking_recall(struct weir_parking *parking, uint32_t id);

/* Whether packets may be waiting for this one's verdict. */
bool weir_parking_is_awaited(const struct weir_parking *parking, uint32_t id);

/* Call once the kernel has the packet's verdict. */
void weir_parking_finished(struct weir_parking *parking, uint32_t id);

/* Gives every verdict that is due. */
void weir_parking_release(struct weir_parking *parking);

/* Sends one verdict for all packets up to this id. The mark may be NULL. */
void weir_parking_send_batch(struct weir_parking *parking, uint32_t id, uint32_t verdict,
                             const uint32_t *mark);
