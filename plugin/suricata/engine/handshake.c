// SPDX-License-Identifier: GPL-2.0-only
#include "suricata/engine/handshake.h"

/* How far beyond its window a segment may lie and still be taken for the session's own. */
#define WINDOW_SLACK 65536U

/* Kept in the place of a pointer, so that a SYN flood costs no allocation. */
union handshake {
    void *stored;
    struct {
        uint32_t echo; /* what the client must acknowledge */
        bool answered, complete, tunnelled;
    };
};

_Static_assert(sizeof(union handshake) == sizeof(void *), "a handshake must fit a pointer");

FlowStorageId weir_handshake_storage;

static union handshake handshake_of(const Packet *packet)
{
    return (union handshake){packet->flow ? FlowGetStorageById(packet->flow, weir_handshake_storage)
                                          : NULL};
}

/* NULL unless this is a TCP packet of a session that Suricata has seen from its SYN on. */
static const TcpSession *session_of(const Packet *packet)
{
    const TcpSession *session = packet->flow && PacketIsTCP(packet) ? packet->flow->protoctx : NULL;

    return session && !(session->flags & (STREAMTCP_FLAG_MIDSTREAM | STREAMTCP_FLAG_ASYNC))
               ? session
               : NULL;
}

void weir_handshake_follow(const Packet *packet)
{
    const TcpSession *session = session_of(packet);

    if (!session || PKT_IS_PSEUDOPKT(packet))
        return;

    union handshake handshake = handshake_of(packet);
    const TCPHdr *header = PacketGetTCP(packet);
    uint8_t flags = header->th_flags & (TH_SYN | TH_ACK | TH_RST);

    if (handshake.complete)
        return;
    handshake.tunnelled |= packet->recursion_level > 0;
    if (PKT_IS_TOCLIENT(packet) && flags == (TH_SYN | TH_ACK) && session->state == TCP_SYN_RECV) {
        handshake.answered = true;
        handshake.echo = TCP_GET_RAW_SEQ(header) + 1;
    } else if (PKT_IS_TOSERVER(packet) && flags == TH_ACK && handshake.answered) {
        handshake.complete =
            session->state >= TCP_ESTABLISHED && TCP_GET_RAW_ACK(header) == handshake.echo;
    }
    FlowSetStorageById(packet->flow, weir_handshake_storage, handshake.stored);
}

/* Not by next_seq, which Suricata moves even for a segment that it then rejects. */
static bool is_near(uint32_t number, const TcpStream *stream)
{
    uint32_t distance = WEIR_MIN(number - stream->last_ack, stream->last_ack - number);

    return distance <= stream->window + WINDOW_SLACK;
}

bool weir_handshake_proves(const Packet *packet)
{
    const TcpSession *session = session_of(packet);

    if (!session || !handshake_of(packet).complete)
        return false;
    if (PKT_IS_PSEUDOPKT(packet))
        return true;

    /* Whoever guesses the ports of another's connection can still raise an alert in its flow. */
    const TCPHdr *header = PacketGetTCP(packet);
    bool to_server = PKT_IS_TOSERVER(packet);

    return (header->th_flags & TH_ACK) &&
           is_near(TCP_GET_RAW_SEQ(header), to_server ? &session->client : &session->server) &&
           is_near(TCP_GET_RAW_ACK(header), to_server ? &session->server : &session->client);
}

bool weir_came_by_tunnel(const Packet *packet)
{
    return packet->recursion_level > 0 || handshake_of(packet).tunnelled;
}
