"""Rules without content that test a header, a count or a list, and the files that they need."""

import ipaddress

import pytest

from lab.packets import checksum

LISTED, ILL_REPUTED, FAR_AWAY = "198.51.100.1", "198.51.100.2", "192.0.2.3"
LISTED6 = "2001:db8:bad::1"
ONCE = "flowbits:isnotset,once{sid}; flowbits:set,once{sid};"


def mainly_on(series):
    """The other Suricata is left to `make test-full`."""
    cases = [series, pytest.param(15 - series, marks=pytest.mark.full)]
    return pytest.mark.parametrize("suricata", cases, indirect=True, ids="suricata{}".format)


def rule(sid, body, head="ip any any -> any any"):
    return f'alert {head} (msg:"condition"; {body.replace("{sid}", str(sid))} sid:{sid};)'


def country_database(network, code):
    """A MaxMind DB file in which one network has a country."""

    def text(value):
        return bytes([0x40 | len(value)]) + value.encode()

    def table(**fields):
        return bytes([0xE0 | len(fields)]) + b"".join(text(k) + v for k, v in fields.items())

    count = network.prefixlen
    tree = b""
    for depth in range(count):
        records = [count, count]
        bit = int(network.network_address) >> (31 - depth) & 1
        records[bit] = depth + 1 if depth + 1 < count else count + 16
        tree += b"".join(record.to_bytes(3) for record in records)
    metadata = table(
        node_count=bytes([0xC1, count]),
        record_size=b"\xa1\x18",
        ip_version=b"\xa1\x04",
        database_type=text("Country"),
        languages=b"\0\4",
        binary_format_major_version=b"\xa1\x02",
        binary_format_minor_version=b"\xa0",
        build_epoch=b"\1\2\1",
        description=table(),
    )
    data = table(country=table(iso_code=text(code)))
    return tree + bytes(16) + data + b"\xab\xcd\xefMaxMind.com" + metadata


def write_lists(folder):
    """Return the settings that name them."""
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "listed4").write_text(f"{LISTED}\n")
    (folder / "listed6").write_text(f"{LISTED6}\n")
    (folder / "rated").write_text(f"{LISTED},200\n10.1.0.1,3\n")
    (folder / "categories").write_text("1,Bad,of ill repute\n")
    (folder / "reputation").write_text(f"{ILL_REPUTED},1,100\n10.1.0.1,1,3\n")
    (folder / "countries").write_bytes(country_database(ipaddress.ip_network("192.0.2.0/24"), "AQ"))
    return {
        "reputation-categories-file": folder / "categories",
        "reputation-files": [folder / "reputation"],
        "geoip-database": folder / "countries",
    }


def alter_ipv4(flow, at, value):
    """Change a byte in the IPv4 header of the flow's last packet."""
    time, frame = flow.packets[-1]
    head = bytearray(frame[14:34])
    head[at], head[10:12] = value, b"\0\0"
    head[10:12] = checksum(bytes(head))
    flow.packets[-1] = time, frame[:14] + head + frame[34:]
