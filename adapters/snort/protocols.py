"""The options of Snort's protocol inspectors."""

import re
import uuid
from collections.abc import Callable
from functools import partial

from weir.snort.differences import Difference
from weir.snort.expressions import literal
from weir.snort.model import (
    TO_CLIENT,
    TO_SERVER,
    Buffer,
    Content,
    Draft,
    LeftOut,
    Pcre,
    Range,
    Step,
)
from weir.snort.values import U8, U16, U32, limits, number, raw, unquoted, words

UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
SSL_WORDS = {
    "ssl_state": {"client_hello", "server_hello", "client_keyx", "server_keyx", "unknown"},
    "ssl_version": {"sslv2", "sslv3", "tls1.0", "tls1.1", "tls1.2"},
}
ASN1 = re.compile(
    r"(bitstring|double)_overflow|(oversize_length|absolute_offset) \d+|relative_offset -?\d+"
)
DNP3_FUNCTIONS = """
    confirm read write select operate direct_operate direct_operate_nr immed_freeze
    immed_freeze_nr freeze_clear freeze_clear_nr freeze_at_time freeze_at_time_nr cold_restart
    warm_restart initialize_data initialize_appl start_appl stop_appl save_config
    enable_unsolicited disable_unsolicited assign_class delay_measure record_current_time
    open_file close_file delete_file get_file_info authenticate_file abort_file activate_config
    authenticate_req authenticate_err response unsolicited_response authenticate_resp
""".split()
DNP3_INDICATORS = """
    device_restart device_trouble local_control need_time class_3_events class_2_events
    class_1_events all_stations reserved_1 reserved_2 config_corrupt already_executing
    event_buffer_overflow parameter_error object_unknown no_func_code_support
""".split()
MODBUS_FUNCTIONS = {
    **{"read_coils": 1, "read_discrete_inputs": 2, "read_holding_registers": 3},
    **{"read_input_registers": 4, "write_single_coil": 5, "write_single_register": 6},
    **{"read_exception_status": 7, "diagnostics": 8, "get_comm_event_counter": 11},
    **{"get_comm_event_log": 12, "write_multiple_coils": 15, "write_multiple_registers": 16},
    **{"report_slave_id": 17, "read_file_record": 20, "write_file_record": 21},
    **{"mask_write_register": 22, "read_write_multiple_registers": 23, "read_fifo_queue": 24},
    **{"encapsulated_interface_transport": 43},
}


def require(draft: Draft, parser: str, keyword: str, value: str) -> None:
    draft.parsers.add(parser)
    draft.conditions.append((keyword, value))


def items(value: str) -> list[str]:
    """Snort 2 separates with commas, Snort 3 with spaces too."""
    listed = re.findall(
        r"[^\s,|]+", re.sub(r"(?<=[!-]) | (?=-)", "", " ".join(unquoted(value).split()))
    )
    if not listed:
        raise LeftOut("the list is empty")
    return listed


def service(draft: Draft, value: str) -> None:
    draft.services += items(value.lower())


def interface_version(text: str) -> list[str]:
    low, high, negated = limits(text, U16)
    if low == high:
        return [f"{'!' if negated else '='}{low}"]
    if low and high is not None:
        raise LeftOut("Suricata takes no range of versions")
    return [f">{low - 1}"] if low else [] if high is None else [f"<{high + 1}"]


def in_datagram(draft: Draft, offset: int, little: str, big: str) -> None:
    """Suricata's DCE/RPC keywords need a bind. Over UDP there is none, so test the request."""
    choices = rf"[\x10-\x1f].{{{offset - 5}}}(?:{little})|[\x00-\x0f].{{{offset - 5}}}(?:{big})"
    draft.steps.append(Pcre(rf"^\x04\x00..(?:{choices})", "s", locates=True))


def datagram_interface(draft: Draft, text: str, versions: list[str]) -> None:
    if versions:
        raise LeftOut("Suricata cannot test the version over UDP")
    interface = uuid.UUID(text)
    draft.steps.append(Content(interface.bytes[8:], start=32, span=8))
    in_datagram(draft, 24, literal(interface.bytes_le), literal(interface.bytes))


def datagram_opnum(draft: Draft, ranges: list[Range]) -> None:
    if any((high or U16) > U8 for _, high, _ in ranges if high != 0):
        raise LeftOut(f"Suricata cannot test numbers above {U8} over UDP")
    low_bytes = "".join(rf"\x{low:02x}-\x{high:02x}" for low, high, _ in ranges)
    in_datagram(draft, 68, rf"[{low_bytes}]\x00", rf"\x00[{low_bytes}]")


def dce_iface(draft: Draft, value: str) -> None:
    listed = [re.sub(r"^(uuid|version) ", "", word) for word in words(value.lower())]
    uuids = [word for word in listed if UUID.fullmatch(word)]
    versions = [word for word in listed if word not in (*uuids, "any_frag")]
    if len(uuids) != 1 or len(versions) > 1:
        raise LeftOut("one UUID is needed, and at most one version")
    if draft.protocol == "udp":
        datagram_interface(draft, uuids[0], versions)
        return
    arguments = uuids + (interface_version(versions[0]) if versions else [])
    arguments += ["any_frag"] * ("any_frag" in listed)
    require(draft, "dcerpc", "dcerpc.iface", ",".join(arguments))


def dce_opnum(draft: Draft, value: str) -> None:
    ranges = [limits(item, U16) for item in items(value)]
    if any(wanted.negated for wanted in ranges):
        raise LeftOut("it cannot be negated")
    if draft.protocol == "udp":
        datagram_opnum(draft, ranges)
        return
    listed = [str(low) if low == high else f"{low}-{high or U16}" for low, high, _ in ranges]
    require(draft, "dcerpc", "dcerpc.opnum", ",".join(listed))


def sip_method(draft: Draft, value: str) -> None:
    methods = items(value)
    negated = methods[0].startswith("!")
    if any(method.startswith("!") != negated for method in methods):
        raise LeftOut("some methods are negated and some are not")
    choices = "|".join(literal(raw(method.lstrip("!"))) for method in methods)
    buffer = Buffer("sip.method", "sip", TO_SERVER)
    draft.steps.append(Pcre(f"^(?:{choices})$", "i", negated=negated, buffer=buffer))


def sip_stat_code(draft: Draft, value: str) -> None:
    codes = [number(item, 1, 999) for item in items(value)]
    choices = "|".join(rf"{code}\d\d" if code < 10 else str(code) for code in codes)
    buffer = Buffer("sip.stat_code", "sip", TO_CLIENT)
    draft.steps.append(Pcre(f"^(?:{choices})$", buffer=buffer))


def ssl(name: str, draft: Draft, value: str) -> None:
    listed = items(value.lower())
    if unknown := {item.removeprefix("!") for item in listed} - SSL_WORDS[name]:
        raise LeftOut(f"{min(unknown)[:40]!r} is unknown")
    require(draft, "tls", name, ",".join(listed))


def rpc(draft: Draft, value: str) -> None:
    listed = [word.split()[-1] for word in words(value)]
    if not 1 <= len(listed) <= 3:
        raise LeftOut("it takes a program, a version and a procedure")
    rest = [word if word == "*" else str(number(word)) for word in listed[1:]]
    draft.conditions.append(("rpc", ",".join([str(number(listed[0], 0, U32)), *rest])))
    if draft.protocol != "udp":
        draft.differs(Difference.RPC_UDP)


def asn1(draft: Draft, value: str) -> None:
    text = " ".join(value.replace(",", " ").split())
    tests = [match[0] for match in ASN1.finditer(text)]
    if not tests or ASN1.sub("", text).replace("print", "").strip():
        raise LeftOut(f"{text[:40]!r} is unknown")
    for name, _, size in (test.partition(" ") for test in tests):
        number(size.lstrip("-") or "0", 0, U32 if name == "oversize_length" else U16)
    draft.conditions.append(("asn1", ", ".join(tests)))


def ftpbounce(draft: Draft, value: str) -> None:
    require(draft, "ftp", "ftpbounce", "")


def only_says_port(step: Step) -> bool:
    if isinstance(step, Content):
        return not step.negated and step.data.strip().upper() == b"PORT"
    return isinstance(step, Pcre) and not step.negated and step.pattern.upper() in ("^PORT", "PORT")


def settle(draft: Draft) -> None:
    """Suricata's ftpbounce looks at PORT commands, and never matches beside a content."""
    if ("ftpbounce", "") in draft.conditions:
        if not all(map(only_says_port, draft.steps)):
            raise LeftOut("ftpbounce: Suricata cannot test the payload as well")
        draft.steps.clear()


def dnp3_func(draft: Draft, value: str) -> None:
    name = unquoted(value).lower()
    require(
        draft, "dnp3", "dnp3_func", name if name in DNP3_FUNCTIONS else str(number(name, 0, U8))
    )


def dnp3_ind(draft: Draft, value: str) -> None:
    listed = items(value.lower())
    if unknown := set(listed) - set(DNP3_INDICATORS):
        raise LeftOut(f"{min(unknown)[:40]!r} is unknown")
    require(draft, "dnp3", "dnp3_ind", ",".join(listed))


def dnp3_obj(draft: Draft, value: str) -> None:
    listed = [str(number(item, 0, U8)) for item in items(value) if item not in ("group", "var")]
    if len(listed) != 2:
        raise LeftOut("it takes a group and a variation")
    require(draft, "dnp3", "dnp3_obj", ",".join(listed))


def modbus_func(draft: Draft, value: str) -> None:
    function = MODBUS_FUNCTIONS.get(value.lower()) or number(value, 0, U8)
    require(draft, "modbus", "modbus", f"function {function}")


def modbus_unit(draft: Draft, value: str) -> None:
    require(draft, "modbus", "modbus", f"unit {number(value, 0, U8)}")


READERS: dict[str, Callable[[Draft, str], None]] = {
    **{name: partial(ssl, name) for name in SSL_WORDS},
    **{read.__name__: read for read in (dnp3_func, dnp3_ind, dnp3_obj)},
    **{read.__name__: read for read in (service, dce_iface, dce_opnum, sip_method, sip_stat_code)},
    **{read.__name__: read for read in (rpc, asn1, ftpbounce, modbus_func, modbus_unit)},
}
