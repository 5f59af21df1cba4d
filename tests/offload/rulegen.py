"""Seeded rules that are cut from late packets of a capture, and so fire after the hand-over."""

import ipaddress
import random
from collections import defaultdict
from dataclasses import dataclass

import dpkt

from lab import pcap

LATE_BYTES = 40_000


@dataclass
class Sample:
    proto: str
    source: str
    source_port: int
    target: str
    target_port: int
    data: bytes


def late_samples(capture):
    """Payloads by direction, from after the first LATE_BYTES of it."""
    sent = defaultdict(int)
    samples = defaultdict(list)
    for _, frame in pcap.read(capture):
        try:
            ip = dpkt.ethernet.Ethernet(frame).data
        except dpkt.UnpackError:
            continue
        l4 = getattr(ip, "data", None)
        if not hasattr(ip, "src") or not isinstance(l4, dpkt.tcp.TCP | dpkt.udp.UDP):
            continue
        source, target = (str(ipaddress.ip_address(address)) for address in (ip.src, ip.dst))
        key = type(l4).__name__.lower(), source, l4.sport, target, l4.dport
        sent[key] += len(l4.data)
        if sent[key] > LATE_BYTES and len(l4.data) >= 100:
            samples[key].append(Sample(*key, bytes(l4.data)))
    return [found for found in samples.values() if len(found) > 100]


def content(data, negated=False):
    return f'content:{"!" if negated else ""}"|{data.hex(" ")}|";'


class Maker:
    def __init__(self, rng, data):
        self.rng, self.data = rng, data
        # Cuts of padding would match everywhere, and so leave nothing to skip.
        self.at = max((rng.randrange(12, len(data) - 60) for _ in range(4)), key=self.variety)
        self.size = rng.choice([3, 4, 5, 6, 7, 8, 12, 40])
        self.end = self.at + self.size
        self.cut = content(data[self.at : self.end])

    def variety(self, at):
        return len(set(self.data[at : at + 4]) - {0, 32, 255})

    def slack(self):
        """Mostly on the very edge of matching, and sometimes just past it."""
        return self.rng.choice([0, 0, 0, 1, 30, 400, -1])

    def floating(self):
        return self.cut + self.rng.choice(["", " fast_pattern;", " rawbytes;"])

    def nocase(self):
        return content(self.data[self.at : self.end].swapcase()) + " nocase;"

    def window(self):
        offset = max(self.at - self.slack(), 0)
        return (
            f"{self.cut} offset:{offset}; depth:{max(self.end - offset + self.slack(), self.size)};"
        )

    def tiny(self):
        cut = content(self.data[self.at : self.at + self.rng.randint(1, 2)])
        return f"{cut} offset:{self.at}; depth:2; {self.byte_test(self.at + 4, '')}"

    def ends(self):
        if self.rng.random() < 0.5:
            return content(self.data[-self.size :]) + " endswith;"
        return content(self.data[:24]) + " startswith;"

    def chain(self):
        gap = self.rng.randint(-self.size - 8, 10)
        distance = gap - abs(self.slack()) % 9
        following = content(self.data[self.end + gap :][:4])
        within = f" within:{max(gap - distance + 4 + self.slack(), 4)};" * self.rng.randint(0, 1)
        return f"{self.cut} {following} distance:{distance};{within}"

    def late_anchor(self):
        before = content(self.data[self.at - 6 : self.at - 5])
        return f"{before} {self.cut} distance:5; within:{self.size + abs(self.slack())};"

    def negation(self):
        absent = content(
            self.rng.choice([b"\xde\xad\xbe", self.data[self.end + 8 : self.end + 11]]), True
        )
        place = self.rng.choice(
            ["", " distance:0; within:10;", " distance:9;", f" depth:{self.end + 10};"]
        )
        return f"{self.cut} {absent}{place}"

    def byte_test(self, at, relative):
        width, order = self.rng.choice([1, 2, 4]), self.rng.choice(["big", "little"])
        value = int.from_bytes(self.data[at : at + width], order)
        tests = [("=", value), ("<", value + 1), (">=", value), ("!=", value + 1), ("<=", value)]
        tests += [("&", value or 1), ("^", value + 1), ("!>", value), (">", value)]
        sign, operand = self.rng.choice(tests)
        offset = at - self.end if relative else at
        return f"byte_test:{width},{sign},{operand},{offset},{order}{relative};"

    def numbers(self):
        return f"{self.cut} {self.byte_test(self.end + self.rng.randint(-9, 9), ',relative')}"

    def masked(self):
        return (
            f"{self.cut} byte_test:1,=,{(self.data[self.end] & 0x3C) >> 2},0,relative,bitmask 0x3c;"
        )

    def jump(self):
        start, extra = self.rng.choice(
            [(self.end + 1, ""), (0, ",from_beginning"), (len(self.data), ",from_end")]
        )
        times, align = self.rng.randint(1, 3), self.rng.choice([1, 4])
        target = self.rng.randrange(len(self.data) - 4)
        post = target - start - -(-self.data[self.end] * times // align) * align
        extra += f",multiplier {times}{',align' * (align > 1)},post_offset {post}"
        landing = content(self.data[target : target + 3])
        return f"{self.cut} byte_jump:1,0,relative{extra}; {landing} within:3;"

    def extracted(self):
        rest = f"{content(self.data[self.end + 1 :][:2])} distance:0; byte_test:1,=,n,{self.end};"
        return f"{self.cut} byte_extract:1,0,n,relative; {rest}"

    def data_at(self):
        left = len(self.data) - self.end
        choices = [
            f"{left - self.slack() % 9},relative",
            f"!{left + 1},relative",
            len(self.data) - 1,
            f"!{len(self.data)}",
        ]
        return f"{self.cut} isdataat:{self.rng.choice(choices)};"

    def dsize(self):
        size = len(self.data)
        choices = [
            size,
            f">{size - 1}",
            f"<{size + 1}",
            f"{size - 1}<>{size + 1}",
            f"!{size + 1}",
            f">={size}",
        ]
        return f"dsize:{self.rng.choice(choices)}; {self.cut}"

    def pcre(self):
        regex = "".join(f"\\x{byte:02x}" for byte in self.data[self.end + 2 : self.end + 4])
        after = content(self.data[self.end + 4 : self.end + 6])
        return f'{self.cut} pcre:"/^..{regex}/Rs"; {after} within:2;'

    def no_content(self):
        return (
            f"dsize:{len(self.data)}; "
            + " ".join(self.byte_test(self.at + 4 * n, "") for n in range(2))
            + f" byte_test:2,=,{int.from_bytes(self.data[self.at :][:2])},{self.at};"
        )

    KINDS = (
        floating,
        nocase,
        window,
        tiny,
        ends,
        chain,
        late_anchor,
        negation,
        numbers,
        masked,
        jump,
        extracted,
        data_at,
        dsize,
        pcre,
        no_content,
    )


def header(rng, sample):
    proto = rng.choice([sample.proto, "ip", "tcp-pkt" if sample.proto == "tcp" else "udp"])
    source = rng.choice(
        ["any", sample.source, "!198.51.100.0/24" if "." in sample.source else "any"]
    )
    port = rng.choice(["any", sample.target_port, f"[1,{sample.target_port}]", "!1"])
    arrow, target = rng.choice(["->", "->", "<>"]), rng.choice(["any", sample.target])
    return f"{proto} {source} {sample.source_port} {arrow} {target} {port}"


def generate(capture, seed, per_direction=12):
    """Return the rules, and for each sid the kind that it is of."""
    rng = random.Random(seed)
    rules, kinds = [], {}

    def add(kind, head, body):
        kinds[len(rules) + 1] = kind
        rules.append(f'alert {head} (msg:"{kind}"; {body} sid:{len(rules) + 1};)')

    for number, samples in enumerate(late_samples(capture)):
        for sample in rng.choices(samples, k=per_direction):
            kind = rng.choice(Maker.KINDS)
            add(kind.__name__, header(rng, sample), kind(Maker(rng, sample.data)))

        first, second = samples[len(samples) // 2], samples[len(samples) // 2 + 20]
        head = f"{first.proto} {first.source} {first.source_port} -> any any"
        add("setter", head, f"{content(first.data[40:60])} flowbits:set,bit{number}; noalert;")
        use_up = f"flowbits:isset,bit{number}; flowbits:unset,bit{number};"
        add("flowbits", head, f"{content(second.data[40:60])} {use_up}")
        limit = "threshold:type threshold,track by_src,count 3,seconds 900;"
        add("threshold", head, f"flowbits:isset,bit{number}; {limit}")
        if number % 8 == 0:
            add("pcre_only", head, r'pcre:"/^.{20}[\x80-\x83]/s";')
    return rules, kinds
