"""How often a rule is tested. Snort tests each packet; Suricata goes by the type of the rule."""

import re

from weir.snort.differences import Difference
from weir.snort.model import PAYLOAD, Chain, Draft, Range
from weir.snort.values import U16, comparison

# No IP packet has a larger payload.
ANY_SIZE = Range(0, U16 - 1)
# Suricata makes one transaction of a whole connection in these.
ONE_TRANSACTION = {"tls", "ssh"}
MANY = re.compile(r"type (?:threshold|both), .*count (?!1,)")
# These never hold on the packets that Suricata makes up at the end of a flow.
HEADER_FIELDS = {"flags", "ttl", "id", "tos", "seq", "ack", "window", "fragoffset", "ipopts"}
HEADER_FIELDS |= {"itype", "icode", "icmp_id", "icmp_seq"}


def counts(draft: Draft) -> bool:
    """Whether the rule needs more than one match to alert."""
    return any(
        name == "detection_filter" or (name == "threshold" and MANY.match(value))
        for name, value in draft.effects
    )


def settle_parsed(draft: Draft, linked: list[Chain]) -> None:
    """A rule on a protocol's buffers is tested once a transaction, as in Snort."""
    conditions = {name for name, _ in draft.conditions} - {"flowbits", "stream_size"}
    per_transaction = conditions or any(chain[0].buffer != PAYLOAD for chain in linked)
    if not (per_transaction or linked):
        draft.differs(Difference.FREQUENCY, "each packet of the service")
    elif counts(draft) and draft.parsers & ONE_TRANSACTION and per_transaction:
        draft.differs(Difference.FREQUENCY, "once a connection")
    elif counts(draft) and not per_transaction:
        draft.differs(Difference.FREQUENCY, "once for each piece of the stream")


def settle_packets(draft: Draft, linked: list[Chain]) -> None:
    if "only_stream" in draft.flow or (draft.dsize and comparison(draft.dsize)):
        return
    if {name for name, _ in draft.conditions} & HEADER_FIELDS:
        return
    if all(chain[0].buffer != PAYLOAD for chain in linked):
        # Without it, Suricata tests addresses and ports once a flow, and tests a flow's state
        # also on the packets that it makes up.
        draft.dsize = ANY_SIZE
    elif counts(draft) and draft.protocol in ("tcp", "ip") and "no_stream" not in draft.flow:
        # On the stream, many segments count as one, or one counts twice.
        draft.flow.append("no_stream")
        draft.differs(Difference.SPLIT_MATCH)
