"""Converts one rule."""

from collections.abc import Callable

from weir.snort import (
    bounds,
    buffers,
    byte_options,
    chains,
    contents,
    expressions,
    frequency,
    header,
    http_buffers,
    labels,
    packets,
    protocols,
    render,
    variables,
)
from weir.snort.differences import Difference
from weir.snort.model import (
    PAYLOAD,
    TO_CLIENT,
    TO_SERVER,
    Buffer,
    Chain,
    Content,
    Draft,
    LeftOut,
    Rule,
    Size,
)

READERS: dict[str, Callable[[Draft, str], None]] = {
    **buffers.READERS,
    **byte_options.READERS,
    **contents.READERS,
    **expressions.READERS,
    **labels.READERS,
    **packets.READERS,
    **protocols.READERS,
}
REASONS = {
    "soid": "the rule's test is in a shared object",
    "so": "the rule's test is in a shared object",
}
ONCE = {"msg", "sid", "gid", "rev", "classtype", "priority", "threshold", "detection_filter"}
ONCE |= {"flow", "ttl", "itype", "icode", "target"}
# Suricata refuses these beside a keyword that needs a parser.
PACKET_ONLY = {"flags", "ttl", "id", "tos", "seq", "ack", "window", "fragbits", "fragoffset"}
PACKET_ONLY |= {
    "ipopts",
    "itype",
    "icode",
    "icmp_id",
    "icmp_seq",
    "rpc",
    "sameip",
    "asn1",
    "ip_proto",
}
TRANSPORTS = {
    "tcp": {"flags", "seq", "ack", "window", "tcp.hdr", "stream_size"},
    "icmp": {"itype", "icode", "icmp_id", "icmp_seq", "icmpv4.hdr"},
}
WITH_PAYLOAD = {1, 6, 17, 58, 132}
LONGEST_RULE = 8190
MOST_OPTIONS = 1000


def read(rule: Rule, dialect: int) -> Draft:
    if len(rule.options) > MOST_OPTIONS:
        raise LeftOut(f"the rule has more than {MOST_OPTIONS} options")
    draft = Draft(dialect)
    header.read(draft, rule.header)
    if draft.protocol == "file":
        draft.select(buffers.FILE)
    seen = set()
    # What some buffers are depends on the direction.
    for name, value in sorted(rule.options, key=lambda option: option[0] != "flow"):
        try:
            if name not in READERS:
                raise LeftOut(
                    REASONS.get(name, "Suricata has nothing like it, or it is not Snort's")
                )
            if name in ONCE and name in seen:
                raise LeftOut("it is there twice")
            seen.add(name)
            READERS[name](draft, value)
        except LeftOut as error:
            raise LeftOut(f"{name[:40]}: {error}") from None
    if "sid" not in seen:
        raise LeftOut("the rule has no sid")
    return draft


def check_inspector_event(draft: Draft) -> None:
    gid = int(dict(draft.labels).get("gid", 1))
    if gid == 3:
        raise LeftOut(REASONS["soid"])
    if 100 <= gid < 1000 and not (draft.steps or draft.conditions):
        raise LeftOut("the rule names an event of one of Snort's inspectors")


def settle_direction(draft: Draft, linked: list[Chain]) -> None:
    sides = {draft.side, *(chain[0].buffer.side for chain in linked)} - {""}
    sides |= {TO_SERVER for name, _ in draft.conditions if name in ("modbus", "ftpbounce")}
    if len(sides) > 1:
        raise LeftOut("Suricata 7 cannot match a request and a response in one rule")
    if not sides and any(chain[0].buffer.keyword == "http.header.raw" for chain in linked):
        from_server = draft.ends[1] != "any" and draft.ends[4] == "any"
        sides = {TO_CLIENT if from_server else TO_SERVER}
        draft.differs(Difference.DIRECTION, *sides)
    if not draft.side:
        draft.flow += sides


def packet_tests(draft: Draft, linked: list[Chain]) -> set[str]:
    names = {name for name, _ in draft.conditions if name in PACKET_ONLY}
    for chain in linked:
        if chain[0].buffer.keyword.endswith(".hdr"):
            names.add(chain[0].buffer.keyword)
        elif any(isinstance(step, Content) and step.replacement for step in chain):
            names.add("replace")
    return names


def leave_packets(draft: Draft, linked: list[Chain]) -> None:
    """Suricata matches a rule either on packets or on what a parser makes of the stream."""
    if ("flags", "+A") in draft.conditions:
        # Every segment with data for a parser has it.
        draft.conditions.remove(("flags", "+A"))
    if names := packet_tests(draft, linked):
        raise LeftOut(f"Suricata cannot test {min(names)} beside a protocol's buffers")
    if draft.dsize:
        linked.append([Size(draft.dsize)])
        draft.dsize = None
        draft.differs(Difference.PACKET, "dsize")
    if "only_stream" in draft.flow:
        # With it, Suricata 7 never matches.
        draft.flow.remove("only_stream")
    if "no_stream" in draft.flow:
        draft.flow.remove("no_stream")
        draft.differs(Difference.PACKET, "no_stream")


def stay_on_packets(draft: Draft, linked: list[Chain]) -> None:
    payload = [chain for chain in linked if chain[0].buffer == PAYLOAD]
    if "only_stream" in draft.flow:
        if draft.dsize or packet_tests(draft, linked):
            raise LeftOut("Suricata cannot test a packet in a rule with only_stream")
    elif len(payload) == 1 and not draft.dsize and (size := bounds.size_limit(payload[0])):
        # Suricata does not look into an empty payload.
        draft.dsize = size
        linked.remove(payload.pop())
    if draft.dsize and bounds.too_short(draft.dsize, chains.cautious_size(payload)):
        linked.append([Size(draft.dsize)])
        draft.dsize = None
        draft.flow += ["no_stream"] * (draft.protocol != "udp" and "no_stream" not in draft.flow)
    if draft.protocol == "ip" and payload:
        protocol = dict(draft.conditions).get("ip_proto", "")
        if protocol.isdigit() and int(protocol) not in WITH_PAYLOAD:
            raise LeftOut(f"Suricata does not look into the payload of IP protocol {protocol}")
        draft.differs(Difference.IP_PAYLOAD)


def check_transport(draft: Draft, used: set[Buffer]) -> None:
    names = {name for name, _ in draft.conditions} | {buffer.keyword for buffer in used}
    carried = {"tcp": (*header.SERVICES, "file"), "icmp": ()}
    for transport, own in TRANSPORTS.items():
        if names & own and draft.protocol not in (transport, "ip", *carried[transport]):
            raise LeftOut(f"the rule can never match: {draft.protocol} has no {min(names & own)}")
        headers = names & own & {"tcp.hdr", "icmpv4.hdr"}
        if headers and not packets.admits(draft, transport):
            raise LeftOut(f"the rule can never match: its ip_proto rules out {transport}")


def settle_threshold(draft: Draft) -> None:
    if {"threshold", "detection_filter"} <= {name for name, _ in draft.effects}:
        draft.effects = [effect for effect in draft.effects if effect[0] != "threshold"]
        draft.differs(Difference.THRESHOLD)


def finish(draft: Draft) -> str:
    """The rule in Suricata's syntax. The draft gains the differences that turn up."""
    check_inspector_event(draft)
    variables.make_unique(draft.steps)
    protocols.settle(draft)
    linked = [bounds.guard_negated(chain) for chain in chains.build(draft)]
    chains.check_sizes(draft, linked)
    chains.check_spaces(linked)
    http_buffers.mend(draft, linked)
    settle_direction(draft, linked)
    used = {chain[0].buffer for chain in linked}
    draft.parsers |= {buffer.protocol for buffer in used if buffer.protocol}
    check_transport(draft, used)
    if draft.parsers or buffers.FILE in used:
        leave_packets(draft, linked)
    else:
        stay_on_packets(draft, linked)
    header.settle(draft, linked)
    settle_threshold(draft)
    if draft.parsers or buffers.FILE in used:
        frequency.settle_parsed(draft, linked)
    else:
        frequency.settle_packets(draft, linked)
    needed = {
        buffer: chains.cautious_size([chain for chain in linked if chain[0].buffer == buffer])
        for buffer in {chain[0].buffer for chain in linked}
    }
    mended = [bounds.mend(chain, needed[chain[0].buffer]) for chain in linked]
    grouped = chains.by_buffer([chain for chain in mended if chain])
    for steps in grouped.values():
        variables.settle(steps)
    text = render.rule(draft, grouped)
    if len(text.encode()) > LONGEST_RULE:
        raise LeftOut(f"Suricata takes no rule of more than {LONGEST_RULE} bytes")
    return text
