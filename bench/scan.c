// SPDX-License-Identifier: GPL-2.0-only
/* Usage: scan PATTERNS PAYLOADS
 * Prints, for the paper's layout and for weir, the nanoseconds for a packet and the share passed.
 * PATTERNS holds a length byte before each pattern; PAYLOADS is cut into packets. */
#include "paper.h"
#include "tests/offload/c/harness.h"

#include <bpf/bpf.h>

#include "paper.skel.h"

#define FILE_MAX (4 << 20)
#define ROUNDS 5

struct file {
    uint8_t bytes[FILE_MAX];
    size_t size;
};

static struct file patterns, payloads;
static struct paper_state states[PAPER_STATES];

static void read_file(struct file *file, const char *path)
{
    FILE *stream = fopen(path, "re");

    CHECK(stream, "cannot read %s", path);
    file->size = fread(file->bytes, 1, sizeof(file->bytes), stream);
    fclose(stream);
}

static uint32_t build_trie(void)
{
    uint32_t count = 1;

    for (size_t at = 0; at < patterns.size; at += 1 + patterns.bytes[at]) {
        uint32_t state = 0;

        for (int i = 1; i <= patterns.bytes[at]; i++) {
            uint32_t *next = &states[state].next[patterns.bytes[at + i]];

            CHECK(count < PAPER_STATES, "too many patterns");
            state = *next ? *next : (*next = count++);
        }
        states[state].accepts = true;
    }
    return count;
}

static void load_paper(const struct paper_bpf *paper)
{
    static uint32_t queue[PAPER_STATES], fail[PAPER_STATES];
    uint32_t count = build_trie(), queued = 1;

    for (uint32_t i = 0; i < count; i++) {
        uint32_t number = queue[i];
        struct paper_state *state = &states[number];

        state->accepts |= states[fail[number]].accepts;
        for (int byte = 0; byte < 256; byte++) {
            uint32_t fallback = number ? states[fail[number]].next[byte] : 0;

            if (state->next[byte])
                fail[queue[queued++] = state->next[byte]] = fallback;
            else
                state->next[byte] = fallback;
        }
        CHECK(bpf_map_update_elem(bpf_map__fd(paper->maps.states), &number, state, 0) == 0, "map");
    }
}

static void load_weir(struct weir_ruleset *ruleset)
{
    for (size_t at = 0; at < patterns.size; at += 1 + patterns.bytes[at]) {
        struct weir_rule rule = {.max_len = WEIR_PAYLOAD_MAX, .check_count = 1};

        rule.checks[0] = harness_content(&patterns.bytes[at + 1], patterns.bytes[at]);
        CHECK(weir_ruleset_add(ruleset, &rule) == 0, "out of memory");
    }
    weir_ruleset_finish(ruleset);
}

static uint64_t run_time(int program)
{
    struct bpf_prog_info info = {0};
    uint32_t size = sizeof(info);

    CHECK(bpf_obj_get_info_by_fd(program, &info, &size) == 0, "no statistics");
    return info.run_time_ns;
}

/* Each run gets another payload, so that the CPU cannot learn the branches. */
static void time_packets(struct harness *harness, int program)
{
    size_t count = payloads.size / PAPER_PAYLOAD, skipped = 0;
    uint64_t before = run_time(program);

    for (size_t i = 0; i < count; i++) {
        const uint8_t *payload = payloads.bytes + i * PAPER_PAYLOAD;

        if (program == harness->kernel.xdp_fd) {
            skipped += harness_skips(harness, payload, PAPER_PAYLOAD);
            continue;
        }
        harness_build(harness, payload, PAPER_PAYLOAD);

        LIBBPF_OPTS(bpf_test_run_opts, run, .data_in = harness->bytes,
                    .data_size_in = harness->len);

        skipped += bpf_prog_test_run_opts(program, &run) == 0 && run.retval == XDP_DROP;
    }
    printf("%.0f %f ", (double)(run_time(program) - before) / (double)count,
           1 - (double)skipped / (double)count);
}

int main(int argc, char **argv)
{
    CHECK(argc == 3, "usage: scan PATTERNS PAYLOADS");

    struct harness *harness = harness_new(1);
    struct paper_bpf *paper = paper_bpf__open_and_load();
    struct weir_ruleset ruleset = {0};

    CHECK(paper && bpf_enable_stats(BPF_STATS_RUN_TIME) >= 0, "cannot load the baseline");
    read_file(&patterns, argv[1]);
    read_file(&payloads, argv[2]);
    load_paper(paper);
    load_weir(&ruleset);
    harness_hand_over(harness, &ruleset);
    for (int round = 0; round < ROUNDS; round++) {
        time_packets(harness, bpf_program__fd(paper->progs.paper_scan));
        time_packets(harness, harness->kernel.xdp_fd);
        putchar('\n');
    }
    harness_free(harness);
    weir_ruleset_clear(&ruleset);
    paper_bpf__destroy(paper);
    return 0;
}
