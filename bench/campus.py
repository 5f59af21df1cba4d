"""A site's traffic: 3,000 responses with the sizes of a university's flows, from real servers."""

import math
import random
import socket
import ssl
import struct
from collections import defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from pathlib import Path
from statistics import NormalDist
from tempfile import TemporaryDirectory

import captures
from lab import net, packets, pcap
from lab.traffic import MB, TLS_1_3, Traffic, prose

# Weight, median and sigma: the TCP flows of AGH's campus in 2015, after Jurkiewicz, Rzym and
# Borylo's flow-models project.
SIZES = [
    (0.35622, 97.4, 0.391),
    (0.24596, 309.4, 0.809),
    (0.29937, 2127, 1.077),
    (0.08065, 25681, 1.308),
    (0.01504, 416681, 1.351),
    (0.00207, 5602172, 1.082),
    (0.00069, 53432349, 1.019),
]
FLOWS, LOOKUPS, LARGEST = 3000, 2400, 60 * MB
REFUSED_BELOW, PAGE_SIZES = 150, range(50_000, MB)
FIRST_PORT, CLOSED_PORT = 10000, 445
SECONDS = {"site": 3, "pages": 1.5}
# Microseconds between a flow's first packets, and the most and the least between later ones.
OPENING, OPENING_GAP, GAP, LEAST_GAP = 30, 4000, 1000, 20
TCP, UDP, DEPTH = 6, 17, 1 << 20
# The packets of a TLS or QUIC flow that any exact offload must leave to Suricata.
HANDSHAKES = {(TCP, 443): 14, (UDP, 443): 16}
# The floor's sensor filters out the frames from this address.
SPARED = "06:00:00:00:00:00"

# The protocol, the server's port and the client's.
Key = tuple[int, int, int]


def quantile(share: float) -> int:
    parts = [(weight, NormalDist(math.log(median), sigma)) for weight, median, sigma in SIZES]
    low, high = 0.0, math.log(LARGEST)
    while high - low > 1e-4:
        middle = (low + high) / 2
        below = sum(weight * part.cdf(middle) for weight, part in parts)
        low, high = (middle, high) if below < share else (low, middle)
    return round(math.exp(high))


def responses() -> list[tuple[str, int]]:
    """The protocol and size of each, by size."""
    chosen = []
    for number in range(FLOWS):
        size = quantile((number + 0.5) / FLOWS)
        kind = "http" if number % 10 == 3 else "tls"
        if size >= PAGE_SIZES.start and number % 4 == 2:
            kind = "quic"
        chosen.append(("refused" if size < REFUSED_BELOW else kind, size))
    return chosen


def host_name(number: int) -> str:
    return f"www.site{number}.example"


def fetch(number: int, name: str, tls: ssl.SSLContext | None) -> None:
    server, source = (net.SERVER, 443 if tls else 80), (net.CLIENT, FIRST_PORT + number)
    peer = socket.create_connection(server, 30, source)
    with tls.wrap_socket(peer, server_hostname=host_name(number)) if tls else peer as stream:
        stream.sendall(
            f"GET /{name} HTTP/1.1\r\nHost: {host_name(number)}\r\nUser-Agent: Mozilla/5.0\r\n"
            "Accept: */*\r\nConnection: close\r\n\r\n".encode()
        )
        if not stream.recv(1 << 16).startswith(b"HTTP/1.1 200"):
            raise RuntimeError(f"nginx did not send {name}")
        while stream.recv(1 << 16):
            pass


def record(path: Path) -> None:
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    tls.check_hostname, tls.verify_mode = False, ssl.CERT_NONE
    rng = random.Random(1)
    with ExitStack() as cleanup:
        folder = Path(cleanup.enter_context(TemporaryDirectory(prefix="weir-bench-")))
        pair = net.Pair(cleanup, net.CPUS[0])
        pair.limit("1gbit")
        traffic = Traffic(pair, folder, MB, TLS_1_3)
        pair.server.start(
            f"gtlsserver -q -d {folder} {net.SERVER} 443 {folder}/key.pem {folder}/cert.pem"
        )
        net.wait_for("the QUIC server", lambda: pair.server.run("ss -Hlnu sport = :443"))
        text = prose(MB)
        with traffic.recording(path), pair.client.inside():
            for number, (kind, size) in enumerate(responses()):
                # Every second file in the clear is text.
                name = f"{number}.txt" if number % 20 == 3 else f"{number}.bin"
                data = (text * (size // MB + 1))[:size] if "txt" in name else rng.randbytes(size)
                (folder / name).write_bytes(data)
                if kind == "refused":
                    with suppress(ConnectionRefusedError):
                        source = (net.CLIENT, FIRST_PORT + number)
                        socket.create_connection((net.SERVER, CLOSED_PORT), 30, source)
                elif kind == "quic":
                    pair.client.run(
                        f"gtlsclient -q --exit-on-all-streams-close {net.SERVER} 443 "
                        f"https://{host_name(number)}/{name}"
                    )
                else:
                    fetch(number, name, tls if kind == "tls" else None)


def lookup(number: int) -> list[bytes]:
    flow = packets.Flow((FIRST_PORT + number, 53), (net.CLIENT, net.SERVER))
    labels = (bytes([len(label)]) + label.encode() for label in host_name(number).split("."))
    question = b"".join(labels) + b"\0\0\1\0\1"
    answer = struct.pack("!HHHIH", 0xC00C, 1, 1, 300, 4) + captures.SERVER
    flow.datagram(packets.CLIENT, struct.pack("!6H", number, 0x0100, 1, 0, 0, 0) + question)
    flow.datagram(
        packets.SERVER, struct.pack("!6H", number, 0x8180, 1, 1, 0, 0) + question + answer
    )
    return [frame for _, frame in flow.packets]


def key_of(frame: bytes) -> Key:
    server, client = sorted(struct.unpack_from("!HH", frame, 34))
    return frame[23], server, client


def payload_size(segment: bytes) -> int:
    return len(segment) - 34 - (segment[46] >> 4) * 4


def flows_of(mix: str) -> list[list[bytes]]:
    flows: dict[Key, list[bytes]] = defaultdict(list)
    for _, frame in pcap.read(captures.kept("campus", record)):
        flows[key_of(frame)].append(frame)
    if mix == "site":
        return [*flows.values(), *map(lookup, range(LOOKUPS))]
    return [
        flows[TCP, 443, FIRST_PORT + number]
        for number, (kind, size) in enumerate(responses())
        if kind == "tls" and size in PAGE_SIZES
    ]


def spread(mix: str) -> list[pcap.Packet]:
    """Start the flows at random, and pace each so that it ends in time."""
    rng, span = random.Random(1), SECONDS[mix] * 1e6
    timed: list[pcap.Packet] = []
    for frames in flows_of(mix):
        opening, rest = min(len(frames), OPENING) * OPENING_GAP, max(len(frames) - OPENING, 1)
        now = rng.uniform(0, span - opening - rest * LEAST_GAP)
        gap = min(GAP, (span - now - opening) / rest)
        for number, frame in enumerate(frames):
            timed.append((packets.START + int(now), frame))
            now += OPENING_GAP if number < OPENING else gap
    return sorted(timed, key=lambda packet: packet[0])


def spare(frame: bytes) -> bytes:
    return frame[:6] + bytes.fromhex(SPARED.replace(":", "")) + frame[12:]


def marked(capture: Path) -> Iterator[pcap.Packet]:
    """Mark all that an exact offload could take. An idle sender would flatter the floor."""
    counts: dict[Key, int] = defaultdict(int)
    sizes: dict[Key, int] = defaultdict(int)
    for time, frame in pcap.read(capture):
        key = key_of(frame)
        counts[key] += 1
        past = counts[key] > HANDSHAKES.get(key[:2], math.inf) or sizes[key] > DEPTH
        if key[0] == TCP:
            sizes[key] += payload_size(frame)
        yield time, spare(frame) if past else frame


def closing(kept: list[bytes], time: int) -> list[pcap.Packet]:
    """The packets that would close a TLS connection right after these."""
    seqs = [0, 0]
    for frame in kept:
        port, seq = struct.unpack_from("!H2xI", frame, 34)
        seqs[port == 443] = seq + payload_size(frame)
    ports, addresses = (key_of(kept[0])[2], 443), (net.CLIENT, net.SERVER)
    flow = packets.Tcp(ports, addresses, now=time, pace=GAP, seqs=seqs, timestamps=False)
    flow.close()
    return flow.packets


def closed(capture: Path) -> list[pcap.Packet]:
    """As marked(), but TLS connections also end. Suricata must see that, to log them in time."""
    timed = list(marked(capture))
    flows: dict[Key, list[int]] = defaultdict(list)
    whole = list(pcap.read(capture))
    for number, (_, frame) in enumerate(whole):
        if key_of(frame)[:2] == (TCP, 443):
            flows[key_of(frame)].append(number)
    for numbers in flows.values():
        kept = [whole[number][1] for number in numbers[: HANDSHAKES[TCP, 443]]]
        if any(frame[47] & packets.FIN for frame in kept):
            for number in numbers:
                timed[number] = whole[number]
        else:
            timed += closing(kept, whole[numbers[-1]][0])
    return sorted(timed, key=lambda packet: packet[0])


def capture(mix: str) -> Path:
    return captures.kept(mix, lambda path: pcap.write(path, spread(mix)))


def floor(mix: str) -> Path:
    return captures.kept(f"{mix}-floor", lambda path: pcap.write(path, marked(capture(mix))))


def closed_floor(mix: str) -> Path:
    return captures.kept(f"{mix}-closed", lambda path: pcap.write(path, closed(capture(mix))))
