// SPDX-License-Identifier: GPL-2.0-only
#include "suricata/engine/offline.h"

#include "suricata/engine/plugin.h"

#define RING_PACKETS 65536
/* Suricata reads its ring in bursts, of this many packets on average. */
#define BURST 16

static pcap_t *reader; /* NULL without lag */
static uint64_t position;
static bool verdicts[RING_PACKETS];

/* The packet after position, which is read but not yet run. */
static struct pcap_pkthdr *next_header;
static const u_char *next_bytes;

static uint64_t horizon; /* the time that the kernel program has reached */

static void read_next(void)
{
    if (pcap_next_ex(reader, &next_header, &next_bytes) != 1)
        next_header = NULL;
}

static uint64_t next_time(void)
{
    return weir_nanoseconds(SCTIME_FROM_TIMEVAL_UNTRUSTED(&next_header->ts));
}

/* Suricata numbers only the packets that its filter lets by. */
static int set_filter(struct weir_error *error)
{
    struct bpf_program program;
    const char *filter = NULL;

    if (SCConfGet("bpf-filter", &filter) != 1 || !filter)
        return 0;
    if (pcap_compile(reader, &program, filter, 1, 0) < 0)
        return weir_fail(error, EINVAL, "bpf-filter: %s", pcap_geterr(reader));

    int result = pcap_setfilter(reader, &program);

    pcap_freecode(&program);
    return result < 0 ? weir_fail(error, EINVAL, "bpf-filter: %s", pcap_geterr(reader)) : 0;
}

bool weir_runs_single(void)
{
    const char *runmode = suricata.runmode_custom_mode;

    if (!runmode)
        SCConfGet("runmode", &runmode);
    return runmode && !strcmp(runmode, "single");
}

int weir_offline_start(struct weir_error *error)
{
    const char *path = NULL;
    char reason[PCAP_ERRBUF_SIZE];
    struct stat file;

    if (!weir_plugin.offload.lag)
        return 0;
    if (!weir_runs_single())
        return weir_fail(error, EINVAL, "weir.offload.lag needs --runmode single");
    if (SCConfGet("pcap-file.file", &path) != 1 || stat(path, &file) < 0 || !S_ISREG(file.st_mode))
        return weir_fail(error, EINVAL, "weir.offload.lag needs one capture file to read twice");
    reader = pcap_open_offline(path, reason);
    if (!reader)
        return weir_fail(error, EINVAL, "%s: %s", path, reason);

    int result = set_filter(error);

    if (!result)
        read_next();
    return result;
}

/* The lag varies, but in the same way in every run, so that a difference can be repeated. */
static void run_ahead(uint64_t number, uint64_t now)
{
    uint64_t chance = weir_mix(weir_mix(0, number), now);
    uint64_t lag = weir_plugin.offload.lag * 1000000ULL;

    if (position < number || chance % BURST == 0)
        horizon = now + chance / BURST % lag;
    while (next_header && position + 1 - number < RING_PACKETS &&
           (position < number || (next_time() >= now && next_time() <= horizon))) {
        verdicts[++position % RING_PACKETS] = weir_kernel_would_skip(
            &weir_plugin.kernel, next_bytes, next_header->caplen, next_time());
        read_next();
    }
}

static bool skips_frame(const Packet *packet)
{
    if (packet->pkt_src != PKT_SRC_WIRE || packet->datalink != LINKTYPE_ETHERNET)
        return false;
    if (!reader)
        return weir_kernel_would_skip(&weir_plugin.kernel, GET_PKT_DATA(packet),
                                      GET_PKT_LEN(packet), weir_nanoseconds(packet->ts));
    run_ahead(packet->pcap_cnt, weir_nanoseconds(packet->ts));
    return packet->pcap_cnt <= position && verdicts[packet->pcap_cnt % RING_PACKETS];
}

bool weir_offline_skips(const Packet *packet)
{
    /* Suricata handles the packet inside a tunnel first, and the frame that held it next. */
    static const Packet *judged;
    static bool skipped;
    const Packet *frame = packet->root ? packet->root : packet;

    if (!weir_plugin.kernel.control->decoders.enabled)
        return skips_frame(packet);
    if (frame->pkt_src != PKT_SRC_WIRE)
        return false;
    if (frame != judged)
        skipped = skips_frame(frame);
    judged = packet->root;
    return skipped;
}

uint64_t weir_offline_position(void)
{
    return position;
}
