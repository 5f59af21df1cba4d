// SPDX-License-Identifier: GPL-2.0-only
#include "harness.h"

#include <sched.h>

static uint64_t random_state;

void random_seed(uint64_t seed)
{
    random_state = seed;
}

uint32_t random_below(uint32_t bound)
{
    random_state += 0x9e3779b97f4a7c15ULL;
    return (uint32_t)weir_mix(weir_mix(0, random_state), 0) % bound;
}

void stay_on_one_cpu(void)
{
    cpu_set_t cpus = {0};

    CPU_SET(sched_getcpu(), &cpus);
    CHECK(sched_setaffinity(0, sizeof(cpus), &cpus) == 0, "cannot stay on one CPU");
}

struct harness *harness_new(uint32_t max_flows)
{
    struct harness *harness = calloc(1, sizeof(*harness));
    struct weir_error error;

    CHECK(harness, "out of memory");
    CHECK(weir_kernel_load(&harness->kernel, max_flows, &error) == 0, "%s", error.text);
    harness->kernel.control->ifaces[0].max_len = UINT32_MAX;
    harness->now = 1;
    return harness;
}

void harness_free(struct harness *harness)
{
    weir_kernel_unload(&harness->kernel);
    free(harness);
}

void put16(uint8_t *at, uint32_t value)
{
    at[0] = value >> 8;
    at[1] = value;
}

/* Completes the header of a segment whose addresses are zeros. */
static void finish_tcp(uint8_t *tcp, uint32_t size)
{
    uint32_t sum = WEIR_TCP + size;

    memset(tcp + 4, 0, 16);
    tcp[12] = 5 << 4;
    tcp[13] = WEIR_TCP_ACK;
    for (uint32_t at = 0; at < size; at++)
        sum += tcp[at] << (at % 2 ? 0 : 8);
    put16(tcp + 16, 0xffff - sum % 0xffff);
}

void harness_build(struct harness *harness, const uint8_t *payload, uint32_t len)
{
    uint8_t *ip = harness->bytes + 14, *l4 = ip + 20;
    uint32_t header = harness->tcp ? 20 : 8;

    put16(harness->bytes + 12, 0x0800);
    ip[0] = 0x45;
    put16(ip + 2, 20 + header + len);
    put16(ip + 4, harness->ip_id);
    ip[8] = 64;
    ip[9] = harness->tcp ? WEIR_TCP : WEIR_UDP;
    put16(l4, harness->port);
    put16(l4 + 4, header + len);
    memcpy(l4 + header, payload, len);
    if (harness->tcp)
        finish_tcp(l4, header + len);
    if (len)
        l4[header + harness->damaged_at] ^= harness->damage;
    harness->len = l4 + header + len - harness->bytes;
    harness->frame = (struct weir_frame){.wire_len = harness->len};
    CHECK(weir_frame_parse(harness->bytes, &harness->frame), "length %u", len);
}

bool harness_run(struct harness *harness)
{
    return weir_kernel_would_skip(&harness->kernel, harness->bytes, harness->len, harness->now);
}

static bool run_and_sync(struct harness *harness, const uint8_t *payload, uint32_t len)
{
    struct weir_sync sync;
    struct weir_skipped skipped;

    harness->ip_id++;
    harness_build(harness, payload, len);
    if (harness_run(harness))
        return true;
    weir_slot_sync(&harness->slot, &harness->frame, &sync);
    if (sync.pending)
        weir_slot_take(&harness->slot, &sync.state, &skipped);
    if (sync.own)
        weir_slot_arm(&harness->slot, harness->frame.side, &sync.snapshot);
    return false;
}

bool harness_skips(struct harness *harness, const uint8_t *payload, uint32_t len)
{
    const struct weir_flow *flow = harness->slot.flow;

    for (int tries = 0;
         flow->armed[harness->frame.side] != flow->epoch || flow->seen_config_id != flow->config_id;
         tries++) {
        CHECK(tries < 4, "the flow is never armed");
        run_and_sync(harness, (const uint8_t *)"", 0);
    }
    return run_and_sync(harness, payload, len);
}

void harness_hand_over(struct harness *harness, const struct weir_ruleset *ruleset)
{
    struct weir_groups *groups = &harness->kernel.groups;
    const struct weir_direction direction = {.traits = WEIR_IS_UDP | WEIR_IS_IPV4};
    struct weir_choice choice = {0};

    harness_build(harness, (const uint8_t *)"", 0);
    if (!harness->slot.flow)
        CHECK(weir_slot_open(&harness->kernel, &harness->slot, &harness->frame.key,
                             harness->kernel.control->split, &(struct weir_guess){0}) == 0,
              "full");
    weir_groups_use(groups, ruleset);
    CHECK(weir_groups_choose(groups, ruleset, &direction, &choice) == 0, "cannot compile");

    const struct weir_direction_config config = {
        .plan = choice.plan, .flags = WEIR_CONFIG_DATA | (harness->tcp ? WEIR_CONFIG_CHECKSUM : 0)};

    weir_slot_set_config(&harness->slot, choice.generation,
                         (struct weir_direction_config[]){config, config});
}

struct weir_check harness_content(const uint8_t *bytes, int len)
{
    return (struct weir_check){
        .op = {.kind = WEIR_OP_CONTENT, .content = {.len = len, .limit = WEIR_UNBOUNDED}},
        .bytes = bytes,
    };
}
