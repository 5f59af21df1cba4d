"""The rule's header: action, protocol, addresses and ports; and Snort 3's services."""

import ipaddress
import re
from functools import lru_cache

from weir.snort.differences import Difference
from weir.snort.model import Chain, Draft, LeftOut

ACTIONS = {
    **{action: action for action in ("alert", "pass", "drop", "reject")},
    **{"block": "drop", "sdrop": "drop", "rewrite": "alert", "log": "alert", "react": "reject"},
}
TRANSPORTS = ("tcp", "udp", "icmp", "ip")
# Snort's services that both Suricata 7 and 8 recognize.
SERVICES = {
    **{name: name for name in ("http", "http2", "ftp", "ftp-data", "smtp", "ssh", "imap", "dns")},
    **{name: name for name in ("dcerpc", "sip", "snmp", "tftp", "ntp", "dhcp", "rdp", "nfs")},
    **{name: name for name in ("smb", "tls", "quic", "mqtt", "telnet", "modbus", "dnp3")},
    **{"ssl": "tls", "netbios-ssn": "smb", "kerberos": "krb5", "vnc": "rfb"},
}
WITH_FILES = {"http", "smtp", "ftp-data", "netbios-ssn"}
OFF_BY_DEFAULT = {"modbus", "dnp3"}
SERVICE_PORTS = {
    "pop3": ("tcp", "110"),
    "irc": ("tcp", "[6660:6669]"),
    "ircd": ("tcp", "[6660:6669]"),
    "ldap": ("tcp", "389"),
    "mysql": ("tcp", "3306"),
    "nntp": ("tcp", "119"),
    "rtsp": ("tcp", "554"),
    "netbios-ns": ("udp", "137"),
    "netbios-dgm": ("udp", "138"),
    "ssdp": ("udp", "1900"),
}
ITEM = re.compile(r"[^\[\],!]+")
VARIABLE = re.compile(r"\$(\w+)", re.ASCII)
WRAPPED_VARIABLE = re.compile(r"\$\((\w+)(?::[^)]*)?\)")
PORTS = re.compile(r"([0-9]{0,5})(:?)([0-9]{0,5})")
DEEPEST_LIST = 16


def is_address(text: str) -> bool:
    try:
        ipaddress.ip_network(text, strict=False)
    except ValueError:
        return False
    return "%" not in text


def is_port(text: str) -> bool:
    match = PORTS.fullmatch(text)
    if not match or text == ":":
        return False
    return int(match[1] or 0) <= int(match[3] or 65535) <= 65535 and bool(match[2] or not match[3])


@lru_cache(maxsize=4096)
def group(text: str, ports: bool) -> str:
    """Check a list of addresses or ports."""
    text = WRAPPED_VARIABLE.sub(r"$\1", text)
    kind = "port" if ports else "address"
    shape = ITEM.sub("x", text)
    if "," in shape and "[" not in shape:
        text, shape = f"[{text}]", f"[{shape}]"
    for _ in range(DEEPEST_LIST):
        shape = re.sub(r"\[!?x(?>(?:,!?x)*)\]", "x", shape)
    if shape not in ("x", "!x") or "!any" in text.lower():
        raise LeftOut(f"the {kind} list {text[:60]!r} is malformed")
    for item in ITEM.findall(text):
        known = item.lower() == "any" or VARIABLE.fullmatch(item)
        if not (known or (is_port if ports else is_address)(item)):
            raise LeftOut(f"{item[:60]!r} is no {kind}")
    return "any" if text.lower() == "any" else text


def read(draft: Draft, header: tuple[str, ...]) -> None:
    if len(header) == 1:
        raise LeftOut("the rule names an event of one of Snort's inspectors")
    if len(header) not in (2, 7) or (len(header) == 7 and header[4] not in ("->", "<>")):
        raise LeftOut("the header is not ACTION PROTOCOL [ADDRESS PORT -> ADDRESS PORT]")
    action, draft.protocol = header[0].lower(), header[1].lower()
    if action not in ACTIONS:
        raise LeftOut(f"Suricata has no action like {action[:40]!r}")
    draft.action = ACTIONS[action]
    if action in ("log", "react"):
        draft.differs(Difference.ACTION, action)
    elif action == "pass":
        draft.differs(Difference.PASS)
    elif action == "sdrop":
        draft.effects.append(("noalert", ""))
    source, sports, arrow, target, dports = header[2:] or ("any", "any", "->", "any", "any")
    draft.ends = [group(source, False), group(sports, True), arrow]
    draft.ends += [group(target, False), group(dports, True)]


def name_service(draft: Draft) -> None:
    """A service in the header is needed as well as the ports."""
    service = draft.protocol
    if service == "file":
        draft.protocol = "tcp"
        draft.differs(Difference.FILE_SERVICES)
    elif service in SERVICES:
        draft.protocol = SERVICES[service]
        draft.parsers.add(draft.protocol)
    elif service in SERVICE_PORTS:
        draft.protocol, ports = SERVICE_PORTS[service]
        draft.differs(Difference.SERVICE_PORTS, service)
        if draft.ends[1] == draft.ends[4] == "any":
            draft.ends[1 if draft.side == "to_client" else 4] = ports
            draft.ends[2] = draft.ends[2] if draft.side else "<>"
    else:
        raise LeftOut(f"Suricata does not know the protocol {service[:40]!r}")


def apply_services(draft: Draft, files: bool) -> None:
    """The service option replaces the ports, on flows whose service Snort 3 has recognized.

    That is all of a rule's flows if the rule needs that service's parser.
    """
    services = set(draft.services)
    if "http" in draft.parsers & services:
        draft.protocol = "http"
    elif files and not draft.parsers and services & WITH_FILES:
        if len(services) == 1:
            draft.protocol = SERVICES[draft.services[0]]
        else:
            draft.differs(Difference.FILE_SERVICES)
    elif files and services <= {"imap", "pop3"}:
        raise LeftOut("Suricata extracts no files from IMAP and POP3")
    else:
        draft.differs(Difference.SERVICE, ",".join(draft.services))
        return
    draft.ends[1] = draft.ends[4] = "any"


def settle(draft: Draft, chains: list[Chain]) -> None:
    """Choose the protocol and ports, now that the rule's needs are known."""
    files = any(chain[0].buffer.keyword == "file.data" for chain in chains)
    if draft.protocol not in TRANSPORTS:
        name_service(draft)
    elif draft.services:
        apply_services(draft, files)
    if files and draft.parsers - {"http", "http2", "smtp", "smb", "nfs", "ftp", "ftp-data"}:
        raise LeftOut(f"Suricata extracts no files from {' and '.join(sorted(draft.parsers))}")
    if files:
        note_mail(draft)
    if len(draft.parsers - ({"smb"} if "dcerpc" in draft.parsers else set())) > 1:
        raise LeftOut(f"the rule needs {' and '.join(sorted(draft.parsers))} at once")
    if draft.parsers & OFF_BY_DEFAULT:
        draft.differs(Difference.PARSER, *draft.parsers)
    if "sip" in draft.parsers and draft.protocol != "udp":
        draft.differs(Difference.SIP_TCP)
    over_tcp = files or draft.parsers & {"http", "tls", "ftp"}
    if (draft.protocol == "udp" and over_tcp) or (
        draft.protocol == "icmp" and (files or draft.parsers)
    ):
        raise LeftOut(f"Suricata does not fill the rule's buffers for {draft.protocol}")


def note_mail(draft: Draft) -> None:
    services = {draft.protocol, *draft.services}
    for name, value in draft.labels:
        if name == "metadata":
            services.update(re.findall(r"\bservice (\w+)", value))
    ports = {*ITEM.findall(draft.ends[1]), *ITEM.findall(draft.ends[4])}
    if services & {"imap", "pop3"} or ports & {"110", "143", "$FILE_DATA_PORTS"}:
        draft.differs(Difference.FILE_SERVICES)
    if "smtp" in services or "25" in ports:
        draft.differs(Difference.BODY_ONLY_FILES)
