/* SPDX-License-Identifier: GPL-2.0-only */
/* One UDP flow through the real kernel program, without Suricata. */
#pragma once

#include "suricata/offload/slot.h"

#include <stdio.h>

#define HARNESS_HEADERS 42

#define CHECK(condition, ...)                                                                      \
    do {                                                                                           \
        if (!(condition)) {                                                                        \
            fprintf(stderr, "%s:%d: %s: ", __FILE__, __LINE__, #condition);                        \
            fprintf(stderr, __VA_ARGS__);                                                          \
            fputc('\n', stderr);                                                                   \
            abort();                                                                               \
        }                                                                                          \
    } while (0)

struct harness {
    struct weir_kernel kernel;
    struct weir_slot slot;
    uint64_t now;
    uint16_t port; /* picks the flow */
    uint16_t ip_id;
    bool tcp;       /* without a session; else UDP */
    uint8_t damage; /* bits to flip in one byte of the payload, once it has been summed */
    uint32_t damaged_at;
    uint32_t len;
    uint8_t bytes[HARNESS_HEADERS + WEIR_PAYLOAD_MAX];
    struct weir_frame frame;
};

struct harness *harness_new(uint32_t max_flows);
void harness_free(struct harness *harness);

/* Makes the flow's next frame. */
void harness_build(struct harness *harness, const uint8_t *payload, uint32_t len);

/* Runs the frame. True if it was skipped. */
bool harness_run(struct harness *harness);

/* Opens the flow's slot if need be, and gives it config for all rules of the set. */
void harness_hand_over(struct harness *harness, const struct weir_ruleset *ruleset);

/* Runs a payload on an armed flow, as the plugin would. True if it was skipped. */
bool harness_skips(struct harness *harness, const uint8_t *payload, uint32_t len);

struct weir_check harness_content(const uint8_t *bytes, int len);

/* For a test that depends on what the kernel program keeps for each CPU. */
void stay_on_one_cpu(void);

/* In network byte order. */
void put16(uint8_t *at, uint32_t value);

/* A seeded generator, so that a failure can be repeated. */
void random_seed(uint64_t seed);
uint32_t random_below(uint32_t bound);
