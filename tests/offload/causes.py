"""Built flows, each of which stays with Suricata for one known cause."""

import random
import time

import tls_flows

from lab.packets import CLIENT, SERVER, Flow, Tcp

CAUSES = ("start", "parsed", "loss", "rule", "setting", "paused", "other")
SHALLOW = {"stream.reassembly.depth": "32kb"}


def blocker(sid, port="any", more=""):
    """The kernel cannot run a regular expression, so each packet with payload is a hit."""
    return (
        f'alert tcp-pkt any {port} -> any any (msg:"blocker {sid}"; '
        f'pcre:"/^[a-c]{{40}}/"; {more} sid:{sid};)'
    )


def download(port, size, server_port=9000, http=False, **options):
    flow = Tcp((port, server_port), **options).open()
    if http:
        flow.stream(CLIENT, b"GET / HTTP/1.1\r\nHost: a.example\r\n\r\n")
        flow.stream(SERVER, b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n" % size)
    flow.stream(SERVER, random.Random(port).randbytes(size), 1400)
    return flow


def lossy(port, losses):
    flow, rng = tls_flows.connection(port, 5000), random.Random(port)
    for _ in range(losses):
        tls_flows.lose(flow, SERVER, rng)
        flow.segment(CLIENT)
    return flow


def lookups(count):
    flow = Flow((5353, 53))
    for number in range(count):
        flow.datagram(CLIENT, number.to_bytes(2) + b"\1\0\0\1\0\0\0\0\0\0\1a\7example\0\0\1\0\1")
    return flow


def pings(count):
    flow = Flow((0, 0))
    for _ in range(count):
        flow.emit_ip(CLIENT, 1, b"\x08\0\xf7\xff\0\0\0\0")
    return flow


def vxlan(packets):
    outer = Flow((40000, 4789), ("192.0.2.1", "192.0.2.2"))
    for _, frame in packets:
        outer.datagram(CLIENT, b"\x08\0\0\0\0\0\1\0" + frame)
    return outer


def merged(*flows):
    return sorted((packet for flow in flows for packet in flow.packets), key=lambda one: one[0])


def send(engine, packets, wire=None):
    """Waits for Suricata now and then, so that the ring drops nothing. A long flow is then handed
    over, at its start and again at the depth, even if Suricata gets no CPU in between."""
    longest_lead = 500 if len(packets) < 20_000 else 20_000
    for at, (_, frame) in enumerate(packets):
        (wire or engine.wire).send(frame)
        if (at + 1) % longest_lead == 0 or at in (99, 199, 299):
            engine.sensor.drain()
        elif at % 100 == 99 and len(packets) < 20_000:
            time.sleep(0.003)
    engine.sensor.drain()


def kept(counters):
    return {cause: counters[f"kept_{cause}"] for cause in CAUSES}
