"""Snort's buffers and their arguments, as Suricata's buffers and transforms."""

import re
from collections.abc import Callable
from functools import partial

from weir.snort.differences import Difference
from weir.snort.model import (
    PAYLOAD,
    TO_CLIENT,
    TO_SERVER,
    Buffer,
    Content,
    Draft,
    LeftOut,
    Pcre,
    Step,
)
from weir.snort.syntax import HTTP_MODIFIERS
from weir.snort.values import quoted, unquoted, words

URI = Buffer("http.uri", "http", TO_SERVER)
RAW_URI = Buffer("http.uri.raw", "http", TO_SERVER)
HEADER = Buffer("http.header", "http")
RAW_HEADER = Buffer("http.header.raw", "http")
COOKIE = Buffer("http.cookie", "http")
BODY = Buffer("http.request_body", "http", TO_SERVER)
FILE = Buffer("file.data")
BASE64 = Buffer("base64_data")
SIMPLE = {
    "pkt_data": PAYLOAD,
    "raw_data": PAYLOAD,
    "file_data": FILE,
    "js_data": FILE,
    "base64_data": BASE64,
    "http_uri": URI,
    "http_raw_uri": RAW_URI,
    "http_header": HEADER,
    "http_raw_header": RAW_HEADER,
    "http_trailer": HEADER,
    "http_raw_trailer": RAW_HEADER,
    "http_cookie": COOKIE,
    "http_raw_cookie": COOKIE,
    "http_client_body": BODY,
    "http_method": Buffer("http.method", "http", TO_SERVER),
    "http_stat_code": Buffer("http.stat_code", "http", TO_CLIENT),
    "http_stat_msg": Buffer("http.stat_msg", "http", TO_CLIENT),
    "http_raw_request": Buffer("http.request_line", "http", TO_SERVER),
    "http_raw_status": Buffer("http.response_line", "http", TO_CLIENT),
    "http_version": Buffer("http.protocol", "http"),
    "dce_stub_data": Buffer("dcerpc.stub_data", "dcerpc"),
    "dnp3_data": Buffer("dnp3.data", "dnp3"),
    "sip_header": Buffer("pkt_data", start=r"^[^\r\n]*SIP\x2f[^\r\n]*\r?\n"),
    "sip_body": Buffer("pkt_data", start=r"^[^\r\n]*SIP\x2f.*?\r?\n\r?\n"),
}
DIFFERENCES = {
    "js_data": Difference.JAVASCRIPT,
    "http_trailer": Difference.TRAILER,
    "http_raw_trailer": Difference.TRAILER,
    "sip_header": Difference.SIP_TEXT,
    "sip_body": Difference.SIP_TEXT,
}
# The buffers that Snort 3 percent-decodes and Suricata does not.
DECODED_BY_3 = {"http_header", "http_trailer", "http_cookie", "http_client_body"}
URL_DECODE = "url_decode"
FIELDS = {
    "user-agent": Buffer("http.user_agent", "http", TO_SERVER),
    "referer": Buffer("http.referer", "http", TO_SERVER),
    "cookie": COOKIE._replace(side=TO_SERVER),
    "set-cookie": COOKIE._replace(side=TO_CLIENT),
    "content-type": Buffer("http.content_type", "http"),
    "content-length": Buffer("http.content_len", "http"),
}
SCHEME = r"[A-Za-z][A-Za-z0-9+.-]*"
URI_PARTS = {
    "path": rf"^(?:{SCHEME}://[^/?#]*)?(/[^?#]*)",
    "query": r"^[^?#]*\?([^#]+)",
    "fragment": r"#(.+)",
    "scheme": rf"^({SCHEME})://",
    "host": rf"^{SCHEME}://(\[[^\]]*\]|[^/?#:]+)",
    "port": rf"^{SCHEME}://(?:\[[^\]]*\]|[^/?#:]*):([0-9]+)",
}
# When Snort 3 evaluates the rule; Suricata waits for all of a rule's buffers.
TIMING = {"with_header", "with_body", "with_trailer"}


def cut(draft: Draft, whole: Buffer, expression: str, hint: str = "") -> Buffer:
    """The part of a buffer that the expression captures.

    pcrexform leaves the buffer whole if it finds nothing, so the rule must test that it does.
    """
    if hint:
        draft.steps.append(Content(hint.encode(), nocase=True, buffer=whole))
    draft.steps.append(Pcre(expression, locates=True, buffer=whole))
    return whole._replace(transforms=(f'pcrexform:"{expression}"',))


def token(name: str) -> str:
    if not re.fullmatch(r"[\w.$*+\[\]-]+", name, re.ASCII):
        raise LeftOut(f"{name[:40]!r} is not a plain name")
    return re.sub(r"[^\w-]", lambda match: f"\\x{ord(match[0]):02x}", name)


def field(draft: Draft, whole: Buffer, name: str) -> Buffer:
    if name.lower() in FIELDS and (whole == HEADER or "cookie" in name.lower()):
        return FIELDS[name.lower()]
    return cut(draft, whole, rf"(?im)^{token(name)}\x3a[ \t]*([^\r\n]+)", f"{name}:")


def uri_part(draft: Draft, whole: Buffer, name: str) -> Buffer:
    # Suricata's normalized URI has no scheme or authority.
    return cut(draft, RAW_URI if name in ("scheme", "host", "port") else whole, URI_PARTS[name])


def narrowed(draft: Draft, buffer: Buffer, value: str) -> Buffer:
    arguments = [word for word in words(value) if word not in TIMING]
    whole = buffer
    for word in arguments:
        if word.startswith("field ") and whole in (HEADER, RAW_HEADER):
            buffer = field(draft, whole, unquoted(word.removeprefix("field ")))
        elif word in URI_PARTS and whole in (URI, RAW_URI):
            buffer = uri_part(draft, whole, word)
        elif word != "request":
            raise LeftOut(f"{word[:40]!r} is unknown")
    return buffer._replace(side=TO_SERVER) if "request" in arguments else buffer


def last_content(draft: Draft) -> Content:
    for step in reversed(draft.steps):
        if isinstance(step, Content):
            return step
    raise LeftOut("no content comes before it")


def turn_to(name: str, draft: Draft, value: str) -> None:
    if draft.dialect == 2 and name in HTTP_MODIFIERS:
        if value:
            raise LeftOut("Snort 2 takes no argument here")
        last_content(draft).buffer = SIMPLE[name]
        return
    if name == "dce_stub_data" and draft.protocol == "udp":
        draft.select(Buffer("pkt_data", start=r"^\x04.{79}"))
        return
    if name in DIFFERENCES:
        draft.differs(DIFFERENCES[name])
    # Snort 2 ignores file_data:mime.
    buffer = narrowed(draft, SIMPLE[name], "" if value == "mime" else value)
    if name in DECODED_BY_3 and "field" not in value:
        buffer = buffer._replace(transforms=(URL_DECODE,))
    draft.select(buffer)


def raw_body(draft: Draft, value: str) -> None:
    response = Buffer("http.response_body", "http", TO_CLIENT)
    draft.select(
        {TO_SERVER: BODY, TO_CLIENT: response}.get(draft.side, FILE._replace(protocol="http"))
    )


def parameter(draft: Draft, value: str) -> None:
    _, name, rest = quoted(value)
    case = "(?i)" if "nocase" in words(rest) else ""
    part = cut(draft, RAW_URI, rf"{case}[?&]{token(name)}=([^&#]+)", f"{name}=")
    draft.select(part._replace(transforms=(*part.transforms, URL_DECODE)))
    draft.differs(Difference.PARAMETER)


def true_ip(draft: Draft, value: str) -> None:
    expression = r"(?im)^(?:X-Forwarded-For|True-Client-IP)\x3a(?:[^\r\n]*,)?[ \t]*([^\s,]+)"
    draft.select(cut(draft, HEADER._replace(side=TO_SERVER), expression))
    draft.differs(Difference.TRUE_IP)


def version_match(draft: Draft, value: str) -> None:
    _, listed, rest = quoted(value)
    versions = listed.split()
    if not versions or set(versions) - {"1.0", "1.1", "2.0"}:
        raise LeftOut("only the versions 1.0, 1.1 and 2.0 can be told apart")
    choices = "|".join(versions).replace("2.0", "2").replace(".", r"\.")
    buffer = narrowed(draft, SIMPLE["http_version"], rest)
    step: Step = Pcre(rf"^HTTP\x2f(?:{choices})$", buffer=buffer)
    draft.steps.append(step)


READERS: dict[str, Callable[[Draft, str], None]] = {
    **{name: partial(turn_to, name) for name in SIMPLE},
    "http_raw_body": raw_body,
    "http_param": parameter,
    "http_true_ip": true_ip,
    "http_version_match": version_match,
}
