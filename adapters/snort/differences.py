"""The ways in which a converted rule can differ from the original."""

from enum import Enum


class Difference(Enum):
    """The name is public, in lower case with hyphens. The value is for the report."""

    ACTION = "Suricata lacks the action; log becomes alert, and react becomes reject"
    BER_LENGTH = "ber_skip skips only elements of less than 128 bytes"
    BODY_ONLY_FILES = "in mail, file_data sees attachments only, not the text of the message"
    CONNECT = "Suricata 8 does not inspect the headers of a CONNECT request that succeeds"
    CURSOR = "a relative option follows a match in another buffer, and starts at its own beginning"
    DCE_ORDER = "Suricata reads these DCE/RPC numbers as little-endian, whatever the header says"
    DIALECT = "the rule has a meaning in both dialects and was read as Snort 2; see --dialect"
    DIRECTION = "Suricata needs a direction for raw headers, so one was taken from the ports"
    EFFECT = "an effect of the rule, not a condition, has no counterpart and was removed"
    ENCODING = (
        "the pattern holds % or +, so it is matched against the bytes as sent; "
        "Snort 3 decodes them first"
    )
    FILE_SERVICES = "file_data sees files in HTTP, FTP, SMTP, SMB and NFS, but not IMAP and POP3"
    FLOWBIT = "the rule tests a flowbit that only rules that were left out set"
    FREQUENCY = "Suricata tests the rule more or less often than Snort, so counts of matches differ"
    HTTP_CURSOR = (
        "an option that follows an HTTP content looks at that buffer; Snort 2 looks at the packet"
    )
    IP_PAYLOAD = "Suricata sees what TCP, UDP, ICMP and SCTP carry, not all of an IP payload"
    IPV4 = "a range of this field is tested in IPv4 only"
    JAVASCRIPT = "js_data is matched against the file as sent, without normalizing scripts"
    PACKET = "a condition on the packet is applied to the stream, as the rule needs a parser"
    PARAMETER = "http_param sees the first parameter of that name in the query, none in the body"
    PARSER = "the rule loads only if its protocol is enabled under app-layer in suricata.yaml"
    PASS = "Suricata may pass the rest of the flow, where Snort passes one packet"
    RAW_HEADER = (
        "matched against the headers as sent, since Suricata's normalized ones lack the last "
        "blank line, cookies, repeated names or odd spacing"
    )
    REFERENCE = "a reference that Suricata cannot read was removed"
    REGEX_END = "the option after regex starts where PCRE's match ends, not at the earliest end"
    RPC_UDP = "Suricata's rpc keyword looks at UDP only"
    SERVICE = (
        "the rule applies to its ports; Snort 3 goes by the service instead, "
        "once it has recognized one"
    )
    SERVICE_PORTS = "Suricata cannot recognize the service, so the rule applies to its usual ports"
    SIP_TCP = "Suricata 7 parses SIP over UDP only"
    SIP_TEXT = "the SIP part is found in the payload, and a match may run past its end"
    SPLIT_MATCH = "the rule counts packets, so it misses a match that is split between segments"
    THRESHOLD = "Suricata takes one threshold a rule: detection_filter was kept"
    TRAILER = "Suricata does not tell trailers from headers"
    TRUE_IP = "http_true_ip is the last address in the first X-Forwarded-For or True-Client-IP"
    URI_PLUS = "the pattern holds + or %, so a + in the URI stays one; Snort reads it as a space"
    URI_SPACE = "the URI is decoded once more so that + is a space, which %2B and %2520 become too"

    @property
    def label(self) -> str:
        return self.name.lower().replace("_", "-")
