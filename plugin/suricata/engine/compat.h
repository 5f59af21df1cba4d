/* SPDX-License-Identifier: GPL-2.0-only */
/* Suricata's headers, under the names that version 8 uses. */
#pragma once

/* clang-format off */
#include "suricata-common.h"
#include "suricata.h"
#include "action-globals.h"
#include "app-layer-frames.h"
#include "app-layer-parser.h"
#include "conf.h"
#include "counters.h"
#include "decode.h"
#include "detect.h"
#include "detect-engine.h"
#include "detect-engine-address.h"
#include "flow.h"
#include "flow-hash.h"
#include "flow-private.h"
#include "flow-storage.h"
#include "flow-util.h"
#include "flow-worker.h"
#include "output.h"
#include "output-flow.h"
#include "output-json.h"
#include "output-packet.h"
#include "runmodes.h"
#include "stream-tcp.h"
#include "stream-tcp-private.h"
#include "stream-tcp-reassemble.h"
#include "stream-tcp-sack.h"
#include "tm-modules.h"
#include "tm-threads.h"
#include "util-conf.h"
#include "util-device.h"
#include "util-time.h"
/* clang-format on */

#include "core/util.h"

extern int g_detect_disabled;
extern SCInstance suricata;

#if WEIR_SURICATA_MAJOR == 8

#include "util-flow-rate.h"

#define WEIR_FLOW_APP_PENDING                                                                      \
    (FLOW_TS_APP_UPDATED | FLOW_TC_APP_UPDATED | FLOW_TS_APP_UPDATE_NEXT | FLOW_TC_APP_UPDATE_NEXT)
#define WEIR_FLOW_UNINSPECTED FLOW_ACTION_PASS
#define WEIR_IS_TUNNEL(packet) PacketIsTunnel(packet)
#define WEIR_VXLAN_PORT(port) DecodeVXLANEnabledForPort(port)
#define WEIR_TRACKS_DEPTH (g_recurlvl_mask != 0)
#define WEIR_LOGGER_THREAD_HOOKS(init) init, NULL

typedef bool weir_log_condition;

static inline void weir_flow_set_end(Flow *flow, SCTime_t time)
{
    flow->lastts = time;
}

#elif WEIR_SURICATA_MAJOR == 7

#define WEIR_IS_TUNNEL(packet) IS_TUNNEL_PKT(packet)
#define SCConfNode ConfNode
#define SCConfGet ConfGet
#define SCConfGetBool ConfGetBool
#define SCConfGetInt ConfGetInt
#define SCConfGetNode ConfGetNode
#define SCConfGetChildValueWithDefault ConfGetChildValueWithDefault
#define SCConfNodeLookupChild ConfNodeLookupChild
#define SCConfNodeLookupChildValue ConfNodeLookupChildValue
#define SCConfSet ConfSet
#define SCConfSetFinal ConfSetFinal
#define SCConfValIsTrue ConfValIsTrue
#define SCOutputRegisterFlowLogger OutputRegisterFlowLogger
#define SCOutputRegisterPacketLogger OutputRegisterPacketLogger
#define SCRunmodeGet RunmodeGetCurrent
#define FlowRateStorageEnabled() false
#define PacketIsTCP(packet) PKT_IS_TCP(packet)
#define PacketGetTCP(packet) ((packet)->tcph)
#define PacketGetIPv4(packet) ((packet)->ip4h)
#define PacketGetIPv6(packet) ((packet)->ip6h)
#define EngineModeIsFirewall() false

#define WEIR_FLOW_APP_PENDING (FLOW_TS_APP_UPDATED | FLOW_TC_APP_UPDATED)
#define WEIR_FLOW_UNINSPECTED FLOW_NOPACKET_INSPECTION
#define WEIR_VXLAN_PORT(port) DecodeVXLANEnabledForPort(port, port)
#define WEIR_TRACKS_DEPTH true
#define WEIR_LOGGER_THREAD_HOOKS(init) init, NULL, NULL

typedef int weir_log_condition;

static inline void weir_flow_set_end(Flow *flow, SCTime_t time)
{
    flow->lastts = time;
    flow->timeout_at = (uint32_t)SCTIME_SECS(time) + flow->timeout_policy;
}

#else
#error "weir supports Suricata 7 and 8"
#endif

/* The release that brought this macro keeps TCP timestamps by the rule of RFC 7323. */
#ifdef TS_GEQ
#define WEIR_TIMESTAMP_CONFIG WEIR_CONFIG_RFC7323
#else
#define WEIR_TIMESTAMP_CONFIG 0
#endif

/* A patch release added the last parameter, which earlier ones do not read. */
static inline int weir_parse_addresses(const DetectEngineCtx *engine, DetectAddressHead *head,
                                       const char *text)
{
    typedef int parser(const DetectEngineCtx *, DetectAddressHead *, const char *, bool *);
    parser *volatile parse = (parser *)(void (*)(void))DetectAddressParse;
    bool has_range = false;

    return parse(engine, head, text, &has_range);
}

static inline uint64_t weir_nanoseconds(SCTime_t time)
{
    return ((uint64_t)SCTIME_SECS(time) * 1000000 + SCTIME_USECS(time)) * 1000;
}

static inline SCTime_t weir_time(uint64_t nanoseconds)
{
    return (SCTime_t){.secs = nanoseconds / 1000000000, .usecs = nanoseconds / 1000 % 1000000};
}
