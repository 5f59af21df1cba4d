"""weir explain: the rules and settings that hold the offload back."""

import argparse
import json
import os
import re
import struct
import sys
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from itertools import groupby
from pathlib import Path
from typing import Any

from weir import costs, engine, probe, traffic
from weir.errors import WeirError, printable

Finding = dict[str, Any]

# A header and one frame, since Suricata refuses an empty capture.
CAPTURE = struct.pack("<IHHiIIIIIII14x", 0xA1B2C3D4, 2, 4, 0, 0, 65535, 1, 1, 0, 14, 14)
# Findings that are listed by cause, and not ranked.
HEADINGS = {
    "off": "The offload is off",
    "unfit": "Rules that cannot work in packet mode",
    "slows": "Rules that only slow the scan",
}
BASES = {
    "capture": "the share of the capture's packets that each keeps",
    "running": "the share of packets that each has kept since the last reload (~: estimated)",
    "estimate": "the share of a usual site's packets that each could keep (-r PCAP measures it)",
}
WORST = 5
WORTH_DISABLING = 0.01
DISABLE_CONF = "/etc/suricata/disable.conf"
UNITS = {"": 1, "k": 1 << 10, "m": 1 << 20, "g": 1 << 30}
DEEP = 16 << 20


def size(text: str) -> float:
    match = re.fullmatch(r"\s*(\d+(?:\.\d+)?)\s*([kmg]?)i?b?\s*", text.lower())
    return float(match[1]) * UNITS[match[2]] if match else 0


def setting(name: str, value: str, cause: str, **known_as: str) -> Finding:
    """known_as has the name by which the plugin counts it, if that is another."""
    found = {"kind": "setting", "where": f"{name} = {value}", "cause": cause, "setting": name}
    return found | known_as


def depth_findings(settings: dict[str, str]) -> Iterator[Finding]:
    depths = {"stream.reassembly.depth": "0"}
    if settings.get("app-layer.protocols.smb.enabled", "yes").lower() in engine.TRUE:
        depths["app-layer.protocols.smb.stream-depth"] = "0"
    for name, value in settings.items():
        protocol = re.fullmatch(r"(app-layer\.protocols\.[^.]+)\.stream-depth", name)
        if name in depths or (
            protocol and settings.get(f"{protocol[1]}.enabled", "yes").lower() in engine.TRUE
        ):
            depths[name] = value
    for name, value in depths.items():
        if not size(value):
            yield setting(name, value, "with no depth, these TCP flows are reassembled to the end")
        elif size(value) > DEEP:
            yield setting(name, value, costs.DEEP_CAUSE)


def tls_findings(settings: dict[str, str]) -> Iterator[Finding]:
    cause = "TLS flows stay with Suricata up to the stream depth"
    for name, value in settings.items():
        output = re.fullmatch(r"(outputs\.\d+\.eve-log)\.types\.\d+", name)
        if name == "app-layer.protocols.tls.encryption-handling" and value == "full":
            yield setting(name, value, cause)
        elif re.fullmatch(r"host-os-policy\.(old-linux|(old-)?solaris|hpux11)\.0", name):
            yield setting(name, value, f"for these hosts, {cause}", setting="host-os-policy")
        elif name.endswith(".pcap-log.conditional") and value.lower() != "all":
            if settings.get(name.replace("conditional", "enabled"), "").lower() in engine.TRUE:
                yield setting(name, value, cause, setting="pcap-log")
        elif output and value == "frame":
            switches = (f"{output[1]}.enabled", f"{name}.frame.enabled")
            if all(settings.get(key, "yes").lower() in engine.TRUE for key in switches):
                yield setting(name, value, cause, setting="eve-log.types.frame")


def port_findings(settings: dict[str, str], inline: bool = False) -> Iterator[Finding]:
    for name, value in settings.items():
        match = re.fullmatch(
            r"(af-packet\.\d+)\.(copy-mode|xdp-filter-file|ebpf-filter-file)", name
        )
        if match and value != "none" and not (inline and match[2] == "copy-mode"):
            port = settings.get(f"{match[1]}.interface")
            yield setting(
                f"{match[2]} of {port}",
                value,
                "the offload is off on that interface",
                setting="af-packet",
                interface=str(port),
            )


def ring_findings(settings: dict[str, str]) -> Iterator[Finding]:
    cause = "the offload is off on that interface, since a flow's packets go to all threads"
    for name, port in engine.capture_ports(settings).items():
        kind = port.get("cluster-type", "")
        if kind in ("cluster_round_robin", "cluster_random") and port.get("threads") != "1":
            yield setting(
                f"cluster-type of {name}", kind, cause, setting="af-packet", interface=name
            )


def running_counts(home: Path, config: str) -> Finding | None:
    """What the Suricata that runs with this file has counted, if that is enough."""
    with (
        suppress(WeirError, OSError),
        probe.Watcher(home, config, profiles=False, live=True) as watcher,
    ):
        watcher.read_parts()
        for status in watcher.snapshot().sensors().values():
            counts: Finding = status.get("since_reload", {})
            if traffic.is_telling(counts) and os.path.realpath(
                status["config"]
            ) == os.path.realpath(config):
                return counts
    return None


def try_out(suricata: engine.Engine, capture: Path | None) -> dict[str, Any]:
    with tempfile.TemporaryDirectory(prefix="weir-explain-") as name:
        folder = Path(name)
        (folder / "in.pcap").write_bytes(CAPTURE)
        # weir reads the same rules under any matcher, and these are quick to build.
        changes = ["weir.offload.explain=yes", "mpm-algo=ac-ks", "spm-algo=bm"]
        if capture:
            changes.append("weir.offload.lag=10ms")
        return suricata.run(folder / "run", capture or folder / "in.pcap", changes).report


def find(
    suricata: engine.Engine, capture: Path | None = None, running: Finding | None = None
) -> list[Finding]:
    """The costliest first. With a capture, the last is what became of its packets."""
    report = try_out(suricata, capture)
    findings = [*port_findings(suricata.settings, report.get("inline", False))]
    findings += report.get("findings", [])
    if not report["active"]:
        why = {"cause": report["reason"], "reason_code": report.get("reason_code", "other")}
        findings.append({"kind": "off", "where": "every interface", **why})
    if report.get("mode") != "packet":
        for finder in (ring_findings, depth_findings, tls_findings):
            findings += finder(suricata.settings)
    # A rule for both directions is loaded twice, and one that blocks also hits.
    unique = {(item["kind"], item.get("sid") or item["where"]): item for item in findings}
    for kind, sid in list(unique):
        if kind in ("blocks", "gated"):
            unique.pop(("hits", sid), None)
    counts = report.get("since_reload") if capture else running
    basis = "estimate" if not counts else "capture" if capture else "running"
    found = costs.rank(list(unique.values()), suricata.settings, counts, basis)
    for item in found:
        if "sid" in item:
            item["disable"] = f"{item.get('gid', 1)}:{item['sid']}"
    if basis == "capture":
        whole = {"kind": "traffic", "where": str(capture), "counters": report["counters"]}
        found.append(whole | {"cause": traffic.describe_rest(report["counters"])})
    return found


def subject(item: Finding) -> str:
    where = " ".join(item["where"].split())
    if "sid" not in item:
        return where
    return f"sid {item['sid']}" + (f": {item['msg'] or ''} [{where:.100}]" if where else "")


def print_by_cause(findings: list[Finding], kind: str) -> None:
    own = [item for item in findings if item["kind"] == kind]
    if own:
        print(f"{HEADINGS[kind]}:")
    for cause, items in groupby(own, lambda item: item["cause"]):
        print(printable(f"  {cause}"))
        for item in items:
            print(printable(f"    {subject(item)}"))


def print_ranking(ranked: list[Finding], shown: list[Finding]) -> None:
    basis = next(basis for basis in BASES if any(item["basis"] == basis for item in ranked))
    print(f"What keeps packets with Suricata, by {BASES[basis]}:")
    for item in shown:
        share = f"~{item['share']:.0%}" if item["basis"] == "estimate" else f"{item['share']:.1%}"
        least = 0.01 if item["basis"] == "estimate" else 0.001
        share = share if item["share"] >= least else f"<{100 * least:g}%"
        print(printable(f"  {share:>6}  {subject(item)}"))
        print(printable(f"          {item['cause']}"))
    if len(ranked) > len(shown):
        print(f"  ... and {len(ranked) - len(shown)} more; --all lists them")
    print_disable_lines([item for item in shown if "sid" in item])


def print_disable_lines(rules: list[Finding]) -> None:
    """Pasting them all must not cost a rule that is not worth it."""
    if rules:
        print(f"\nTo do without a rule, add its lines to {DISABLE_CONF} and run suricata-update:")
    costliest = {item["disable"]: item for item in reversed(rules)}
    for line in dict.fromkeys(item["disable"] for item in rules):
        print(printable(f"# {costliest[line]['msg'] or 'no message'}"))
        print(
            line if costliest[line]["share"] >= WORTH_DISABLING else f"# {line}  (it costs little)"
        )


def print_text(findings: list[Finding], everything: bool) -> None:
    for item in findings:
        if item["kind"] == "traffic":
            counters = item["counters"]
            share = traffic.share_of(counters["skipped_packets"], counters)
            print(f"weir skips {share:.1%} of all {counters['seen_packets']} packets.")
            print(f"The rest: {item['cause']}.\n")
    for kind in ("off", "unfit", "slows") if everything else ("off", "unfit"):
        print_by_cause(findings, kind)
    if ranked := [item for item in findings if item["kind"] not in (*HEADINGS, "traffic")]:
        print_ranking(ranked, ranked if everything else ranked[:WORST])
    elif not any(item["kind"] == "off" for item in findings):
        print("No rule or setting holds the offload back.")


def main(home: Path, arguments: list[str]) -> int:
    parser = argparse.ArgumentParser(
        prog="weir explain",
        description="Load the configuration and rules in Suricata, and rank those that hold the "
        "offload back by the packets that they keep. Exits with 1 if the offload would be off. "
        "Needs the right to load BPF programs, but attaches none.",
    )
    parser.add_argument(
        "-r", dest="capture", metavar="PCAP", type=Path, help="count on this capture"
    )
    engine.add_arguments(parser)
    parser.add_argument("--all", action="store_true", help=f"list more than the worst {WORST}")
    options = parser.parse_args(arguments)
    if options.capture:
        engine.check_capture(options.capture)
    suricata = engine.Engine(home, options)
    as_it_runs = not (options.capture or options.rules or options.settings or options.simulate_ips)
    if sys.stderr.isatty():
        print("running Suricata ...", file=sys.stderr, flush=True)
    findings = find(
        suricata, options.capture, running_counts(home, options.config) if as_it_runs else None
    )
    if options.json:
        for item in findings:
            print(json.dumps(item))
    else:
        print_text(findings, options.all)
    return int(any(item["kind"] == "off" for item in findings))
