"""weir explain: the rules and settings that hold the offload back."""

import argparse
import json
import re
import struct
import tempfile
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from typing import Any

from weir import engine
from weir.errors import printable

Finding = dict[str, Any]

# A header and one frame, since Suricata refuses an empty capture.
CAPTURE = struct.pack("<IHHiIIIIIII14x", 0xA1B2C3D4, 2, 4, 0, 0, 65535, 1, 1, 0, 14, 14)
HEADINGS = {
    "off": "The offload is off",
    "setting": "Settings that keep flows from being handed over",
    "unfit": "Rules that cannot work in packet mode",
    "blocks": "Rules that keep the flows they apply to from being skipped",
    "gated": "Rules that do so only at times",
    "tls": "Rules that keep TLS flows with Suricata up to the stream depth",
    "slows": "Rules that slow the scan",
}
UNITS = {"": 1, "k": 1 << 10, "m": 1 << 20, "g": 1 << 30}
DEEP = 16 << 20


def size(text: str) -> float:
    match = re.fullmatch(r"\s*(\d+(?:\.\d+)?)\s*([kmg]?)i?b?\s*", text.lower())
    return float(match[1]) * UNITS[match[2]] if match else 0


def setting(name: str, value: str, cause: str) -> Finding:
    return {"kind": "setting", "where": f"{name} = {value}", "cause": cause}


def depth_findings(settings: dict[str, str]) -> Iterator[Finding]:
    depths = {"stream.reassembly.depth": "0"}
    if settings.get("app-layer.protocols.smb.enabled", "yes").lower() in engine.TRUE:
        depths["app-layer.protocols.smb.stream-depth"] = "0"
    for name, value in settings.items():
        part = name.removesuffix(".stream-depth")
        enabled = settings.get(f"{part}.enabled", "yes").lower() in engine.TRUE
        if name in depths or (part != name and enabled):
            depths[name] = value
    for name, value in depths.items():
        if not size(value):
            yield setting(name, value, "with no depth, these TCP flows are reassembled to the end")
        elif size(value) > DEEP:
            yield setting(name, value, "these TCP flows are handed over only past this depth")


def tls_findings(settings: dict[str, str]) -> Iterator[Finding]:
    cause = "TLS flows stay with Suricata up to the stream depth"
    for name, value in settings.items():
        output = re.fullmatch(r"(outputs\.\d+\.eve-log)\.types\.\d+", name)
        if name == "app-layer.protocols.tls.encryption-handling" and value == "full":
            yield setting(name, value, cause)
        elif output and value == "frame":
            switches = (f"{output[1]}.enabled", f"{name}.frame.enabled")
            if all(settings.get(key, "yes").lower() in engine.TRUE for key in switches):
                yield setting(name, value, cause)


def port_findings(settings: dict[str, str]) -> Iterator[Finding]:
    for name, value in settings.items():
        match = re.fullmatch(
            r"(af-packet\.\d+)\.(copy-mode|xdp-filter-file|ebpf-filter-file)", name
        )
        if match and value != "none":
            port = settings.get(f"{match[1]}.interface")
            yield setting(f"{match[2]} of {port}", value, "the offload is off on that interface")


def find(suricata: engine.Engine) -> list[Finding]:
    with tempfile.TemporaryDirectory(prefix="weir-explain-") as name:
        folder = Path(name)
        (folder / "in.pcap").write_bytes(CAPTURE)
        # weir reads the same rules under any matcher, and these are quick to build.
        quick = ["mpm-algo=ac-ks", "spm-algo=bm"]
        run = suricata.run(folder / "run", folder / "in.pcap", ["weir.offload.explain=yes", *quick])
        report = run.report
    findings = [*port_findings(suricata.settings), *report.get("findings", [])]
    if not report["active"]:
        why = {"cause": report["reason"], "reason_code": report.get("reason_code", "other")}
        findings.append({"kind": "off", "where": "every interface", **why})
    if report.get("mode") != "packet":
        findings += [*depth_findings(suricata.settings), *tls_findings(suricata.settings)]
    # A rule for both directions is loaded twice.
    unique = {(item["kind"], item.get("sid") or item["where"]): item for item in findings}
    order = list(HEADINGS)
    return sorted(
        unique.values(),
        key=lambda item: (order.index(item["kind"]), item["cause"], item.get("sid", 0)),
    )


def print_text(findings: list[Finding]) -> None:
    for kind, of_kind in groupby(findings, lambda item: item["kind"]):
        print(f"{HEADINGS[kind]}:")
        for cause, items in groupby(of_kind, lambda item: item["cause"]):
            print(printable(f"  {cause}"))
            for item in items:
                where = " ".join(item["where"].split())
                rule = (
                    f"sid {item['sid']}: {item['msg'] or ''} [{where:.100}]"
                    if "sid" in item
                    else where
                )
                print(printable(f"    {rule}"))
    if not findings:
        print("Nothing holds the offload back.")


def main(home: Path, arguments: list[str]) -> int:
    parser = argparse.ArgumentParser(
        prog="weir explain",
        description="Load the configuration and rules in Suricata, and name those that hold the "
        "offload back. Exits with 1 if the offload would be off. Needs the right to load BPF "
        "programs, but attaches none.",
    )
    engine.add_arguments(parser)
    options = parser.parse_args(arguments)
    findings = find(engine.Engine(home, options))
    if options.json:
        for item in findings:
            print(json.dumps(item))
    else:
        print_text(findings)
    return int(any(item["kind"] == "off" for item in findings))
