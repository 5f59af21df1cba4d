"""Seeded rules that are cut from late packets of a capture, and so fire after the hand-over."""

import ipaddress
import random
from collections import Counter, defaultdict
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
    ip: dpkt.Packet
    age: int  # of its flow, in seconds
    packets: int  # that its direction has sent, with this one
    frame_bytes: int
    stream_bytes: int | None  # from the SYN on, if that was seen


def late_samples(capture):
    """Payloads by direction, from after the first LATE_BYTES of it."""
    sent = defaultdict(int)
    samples = defaultdict(list)
    packets, frame_bytes, starts, first_seqs = Counter(), Counter(), {}, {}
    for time, frame in pcap.read(capture):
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
        packets[key] += 1
        frame_bytes[key] += len(frame)
        age = time // 10**6 - starts.setdefault(frozenset((key[1:3], key[3:])), time // 10**6)
        if key[0] == "tcp" and l4.flags & dpkt.tcp.TH_SYN:
            first_seqs[key] = l4.seq
        if sent[key] > LATE_BYTES and len(l4.data) >= 100:
            size = (l4.seq + len(l4.data) - first_seqs[key]) % 2**32 if key in first_seqs else None
            counts = age, packets[key], frame_bytes[key], size
            samples[key].append(Sample(*key, bytes(l4.data), ip, *counts))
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


class ConditionMaker:
    """Rules without content. Each kind gives None if it does not fit the sample."""

    def __init__(self, rng, sample, series, sid):
        self.rng, self.sample, self.series, self.sid = rng, sample, series, sid
        self.ip, self.l4 = sample.ip, sample.ip.data
        self.tcp, self.ipv4 = sample.proto == "tcp", sample.ip.v == 4
        self.once = f"flowbits:isnotset,once{sid}; flowbits:set,once{sid};"

    def around(self, value):
        """Mostly on the very edge of matching, and sometimes just past it."""
        above, below = value + 1, max(value - 1, 0)
        choices = [value, f">{below}", f"<{above}", f">={value}", f"<={value}", f">{value}"]
        return self.rng.choice([*choices, f"{below}-{above + 1}", f"!{above}"])

    def this_packet(self):
        """Few other packets of the flow have its checksum."""
        at = 16 if self.tcp else 6
        return f"{self.sample.proto}.hdr; byte_test:2,=,{self.l4.sum},{at};"

    def ip_fields(self):
        if not self.ipv4:
            return f"ttl:{self.around(self.ip.hlim)}; {self.this_packet()}"
        bits = self.rng.choice(["!M", "!R", "D" if self.ip.df else "!D", "*DR"])
        tos = self.rng.choice([self.ip.tos, f"!{self.ip.tos ^ 4}"])
        fields = [f"ttl:{self.around(self.ip.ttl)}", f"tos:{tos}", f"fragbits:{bits}"]
        fields = self.rng.sample([*fields, "fragoffset:0", f"id:{self.ip.id}"], 2)
        return f"{'; '.join(fields)}; {self.this_packet()}"

    def tcp_fields(self):
        if not self.tcp:
            return None
        exact = "PA" if self.l4.flags & dpkt.tcp.TH_PUSH else "A"
        flags = self.rng.choice([exact, "A+", "*PA", "!P", "A,P", f"{exact},12"])
        window = self.rng.choice([self.l4.win, f"!{self.l4.win ^ 1}"])
        fields = self.rng.sample([f"flags:{flags}", f"window:{window}", f"ack:{self.l4.ack}"], 2)
        return f"{'; '.join(fields)}; seq:{self.l4.seq};"

    def header_content(self):
        if self.tcp:
            name, data, at = "tcp.hdr", self.l4.pack_hdr(), 4
        elif self.ipv4:
            name, data, at = "ipv4.hdr", self.ip.pack_hdr(), 2
        else:
            name, data, at = "udp.hdr", self.l4.pack_hdr(), 4
        cut = data[at : at + self.rng.choice([4, 10])]
        slack = self.rng.choice([0, 0, 1, 2])
        place = self.rng.choice(
            ["", f" offset:{at - slack}; depth:{len(cut) + slack};", " nocase;"]
        )
        return f"{name}; {content(cut)}{place}"

    def address(self):
        end, data = self.rng.choice([("src", self.ip.src), ("dst", self.ip.dst)])
        return f"ip.{end}; {content(data[self.rng.randint(0, 2) :])} {self.this_packet()}"

    def dataset(self):
        """Matches once, since the first packet puts the address into the dataset."""
        kind = f"set{self.sid},type ipv{self.ip.v}"
        return f"ip.src; dataset:set,{kind};"

    def reach(self, keyword, value, comma=""):
        """Matches on the packet that reaches the value, and on few others."""
        forms = [f"={comma}{value};", f">={comma}{value}; {self.once}"]
        return keyword + self.rng.choice([*forms, f">{comma}{value - 1}; {self.once}"])

    def stream_size(self):
        size = self.sample.stream_bytes
        return size and self.reach("stream_size:either,", size, ",")

    def age(self):
        return f"flow.age:>={self.sample.age}; {self.once}" if self.sample.age else None

    def counts(self):
        if self.series < 8:
            return None
        name, value = self.rng.choice(
            [("pkts", self.sample.packets), ("bytes", self.sample.frame_bytes)]
        )
        return self.reach(f"flow.{name}:either,", value)

    def silent_setter(self):
        return f"flow:established; flowbits:set,quiet{self.sid}; noalert;"

    KINDS = (
        ip_fields,
        tcp_fields,
        header_content,
        address,
        dataset,
        stream_size,
        age,
        counts,
        silent_setter,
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


def generate_conditions(capture, seed, series, per_direction=3):
    """Like generate(). A rule that weir could not narrow down would end its flow's offload."""
    rng = random.Random(seed)
    rules, kinds = [], {}
    for samples in late_samples(capture):
        for sample in rng.choices(samples, k=per_direction):
            kind, sid = rng.choice(ConditionMaker.KINDS), len(rules) + 1
            if body := kind(ConditionMaker(rng, sample, series, sid)):
                kinds[sid] = kind.__name__
                head = header(rng, sample)
                rules.append(f'alert {head} (msg:"{kinds[sid]}"; {body} sid:{sid};)')
    return rules, kinds
