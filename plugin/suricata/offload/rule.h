/* SPDX-License-Identifier: GPL-2.0-only */
/* A rule as the compiler takes it: only conditions that every match must meet. Leaving one out
 * is always safe, and costs only hits that Suricata then rejects. */
#pragma once

#include "bpf/offload/scan.h"
#include "core/util.h"

/* What is true of one direction of a flow. */
enum weir_trait {
    WEIR_IS_TCP = 1 << 0,
    WEIR_IS_UDP = 1 << 1,
    WEIR_IS_IPV4 = 1 << 2,
    WEIR_IS_IPV6 = 1 << 3,
    WEIR_IS_TO_SERVER = 1 << 4,
    WEIR_IS_TO_CLIENT = 1 << 5,
    WEIR_IS_ESTABLISHED = 1 << 6,
    WEIR_IS_NOT_ESTABLISHED = 1 << 7,
    WEIR_IS_ENCRYPTED = 1 << 8,   /* Suricata no longer inspects its payload */
    WEIR_IS_UNINSPECTED = 1 << 9, /* a pass rule matched */
    WEIR_IS_EMPTY = 1 << 10,      /* only packets without payload are judged */
    WEIR_IS_NOT_TEREDO = 1 << 11,
    WEIR_IS_QUIC_DONE = 1 << 12,
    WEIR_IS_GRE = 1 << 13, /* a tunnel's outer packets, which have no flow */
};

enum weir_rule_field {
    WEIR_SOURCE4,
    WEIR_TARGET4,
    WEIR_SOURCE6,
    WEIR_TARGET6,
    WEIR_SOURCE_PORT,
    WEIR_TARGET_PORT,
    WEIR_FIELDS,
};

/* Addresses or ports, in host order and inclusive. */
struct weir_span {
    unsigned __int128 low, high;
};

/* An op whose content, if it has one, is still a byte string. */
struct weir_check {
    struct weir_op op;
    const uint8_t *bytes;
    uint8_t own_bytes[4]; /* for a content that is made from a number */
    bool nocase;
};

#define WEIR_VARS_MAX 16

/* Flowbits and flowints, by number. */
struct weir_vars {
    uint32_t items[WEIR_VARS_MAX];
    size_t count;
};

/* What about a flow can keep a rule from acting for a while. */
enum weir_gate_kind {
    WEIR_GATE_VARS = 1 << 0,      /* the flowbits and flowints that it reads */
    WEIR_GATE_NO_EFFECT = 1 << 1, /* all it does is write flowbits, which have those values */
    WEIR_GATE_STATE = 1 << 2,     /* addresses, protocol and the like */
    WEIR_GATE_DATASETS = 1 << 3,
    WEIR_GATE_COUNTS = 1 << 4,
};

/* Which flows a rule applies to. */
struct weir_scope {
    uint32_t excludes;          /* traits */
    uint32_t sets[WEIR_FIELDS]; /* from weir_ruleset_intern(); 0 is any */
    uint32_t max_sent[2];       /* stream_size of the client and the server; 0 is any */
    uint16_t app;               /* 0 is any */
};

struct weir_rule {
    const void *origin; /* the caller's, for evaluating gates */
    struct weir_check checks[WEIR_OPS_MAX];
    size_t check_count;
    struct weir_vars reads, writes;
    struct weir_scope scope;
    uint32_t sid;
    int32_t min_len, max_len;
    uint32_t gates;
    bool holds;     /* a match may change how later packets are treated */
    bool selective; /* few packets meet what it asks of their headers or their flow */
};

/* One direction of a flow, as rules are selected for it. */
struct weir_direction {
    uint32_t traits;
    unsigned __int128 source, target;
    uint16_t source_port, target_port;
    uint32_t sent[2];
    uint16_t app;
    bool (*same_app)(uint16_t rule, uint16_t flow);
    /* Whether these gates let the rule act now. */
    bool (*allows)(const struct weir_direction *direction, const void *origin, uint32_t gates);
    int sender; /* 0 for the client */
    void *context;
};
