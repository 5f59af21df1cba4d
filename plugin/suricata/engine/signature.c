// SPDX-License-Identifier: GPL-2.0-only
#include "suricata/engine/signature.h"

#ifndef SIG_FLAG_REQUIRE_STREAM_ONLY
#define SIG_FLAG_REQUIRE_STREAM_ONLY 0
#endif
#ifndef SIG_FLAG_TXBOTHDIR
#define SIG_FLAG_TXBOTHDIR 0
#endif
#ifndef SIG_FLAG_JA4
#define SIG_FLAG_JA4 0
#endif

#define KNOWN_FLAGS                                                                                \
    (SIG_FLAG_SRC_ANY | SIG_FLAG_DST_ANY | SIG_FLAG_SP_ANY | SIG_FLAG_DP_ANY | SIG_FLAG_TOSERVER | \
     SIG_FLAG_TOCLIENT | SIG_FLAG_TXBOTHDIR | SIG_FLAG_APPLAYER | SIG_FLAG_DSIZE |                 \
     SIG_FLAG_REQUIRE_PACKET | SIG_FLAG_REQUIRE_STREAM | SIG_FLAG_REQUIRE_STREAM_ONLY |            \
     SIG_FLAG_REQUIRE_FLOWVAR | SIG_FLAG_MPM_NEG | SIG_FLAG_FLUSH | SIG_FLAG_PREFILTER |           \
     SIG_FLAG_FILESTORE | SIG_FLAG_TLSSTORE | SIG_FLAG_BYPASS | SIG_FLAG_HAS_TARGET |              \
     SIG_FLAG_JA4)
#define KNOWN_PROTO_FLAGS                                                                          \
    (DETECT_PROTO_ANY | DETECT_PROTO_ONLY_PKT | DETECT_PROTO_ONLY_STREAM | DETECT_PROTO_IPV4 |     \
     DETECT_PROTO_IPV6)

/* Suricata keeps a packet rule's hook only in its text, as in "alert tcp:pre_flow". */
static enum weir_stage stage_of_hook(const Signature *s)
{
    static const struct {
        const char *name;
        enum weir_stage stage;
    } hooks[] = {
        {":all", WEIR_STAGE_DETECTION},
        {":flow_start", WEIR_STAGE_DETECTION},
        {":pre_flow", WEIR_STAGE_EARLY},
        {":pre_stream", WEIR_STAGE_EARLY},
    };
    char protocol[64] = "";

    if (sscanf(s->sig_str, "%*s %63s", protocol) != 1)
        return WEIR_STAGE_UNKNOWN;

    const char *hook = strchr(protocol, ':');

    for (size_t i = 0; hook && i < WEIR_COUNT(hooks); i++) {
        if (!strcmp(hook, hooks[i].name))
            return hooks[i].stage;
    }
    return hook ? WEIR_STAGE_UNKNOWN : WEIR_STAGE_DETECTION;
}

enum weir_stage weir_stage_of(const Signature *s)
{
    if ((s->flags & ~KNOWN_FLAGS) || (s->proto.flags & ~KNOWN_PROTO_FLAGS))
        return WEIR_STAGE_UNKNOWN;
    if (s->app_inspect || s->frame_inspect)
        return WEIR_STAGE_PASSED;
    switch (s->type) {
    case SIG_TYPE_IPONLY:
    case SIG_TYPE_PDONLY:
        return WEIR_STAGE_PASSED;
    case SIG_TYPE_LIKE_IPONLY:
    case SIG_TYPE_DEONLY:
    case SIG_TYPE_PKT:
    case SIG_TYPE_PKT_STREAM:
    case SIG_TYPE_STREAM:
    case SIG_TYPE_APPLAYER:
    case SIG_TYPE_APP_TX:
        return stage_of_hook(s);
    default:
        return WEIR_STAGE_UNKNOWN;
    }
}

bool weir_spans_both_directions(const Signature *s)
{
    return s->flags & SIG_FLAG_TXBOTHDIR;
}
