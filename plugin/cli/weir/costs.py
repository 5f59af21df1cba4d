"""Gives the findings of `weir explain` their cost: the share of all packets that each keeps."""

from weir import traffic
from weir.traffic import Json

# For a usual site, as the plugin estimates a rule's reach: TLS before the usual depth, and TCP
# beyond it that is not encrypted.
TLS_SHARE, CLEAR_SHARE, ONE_PROTOCOL_SHARE = 0.3, 0.1, 0.005
# A rule that has a content to find is worth naming if it keeps this much.
LEAST_HITS = 0.001
DEEP_CAUSE = "these TCP flows are handed over only past this depth"
# For a setting that only traffic shows to be costly.
MEASURED_CAUSES = {
    "pcap-log": "it writes these flows or could come to, or they are in a tunnel",
    "livedev.use-for-tracking": "where flows span interfaces, nothing is skipped in a tunnel",
    "weir.offload.max-flows": "the kernel's map was full, so further flows stayed with Suricata",
    "app-layer.protocols.ssh.encryption-handling": (
        "unless it is bypass, encrypted SSH is reassembled up to the depth"
    ),
    "stream.reassembly.memcap": "it was full, so Suricata lost bytes of these flows; raise it",
    "vlan.use-for-tracking": "after a frame with three VLAN tags, Suricata 7 mixes up flows",
    "file-store.stream-depth": "flows with a stored file are handed over only past this depth",
}


def estimate(item: Json, settings: dict[str, str]) -> float:
    name = item.get("setting", "")
    if item["kind"] == "off":
        return 1
    if item["kind"] in ("blocks", "gated"):
        return float(min(item.get("reach", 0), 1))
    if item["kind"] == "tls" or name.endswith(("tls.encryption-handling", ".frame")):
        return TLS_SHARE * (2 if settings.get("stream.reassembly.depth", "0") == "0" else 1)
    if name == "stream.reassembly.depth":
        return CLEAR_SHARE
    if name == "af-packet":
        ports = {
            value
            for key, value in settings.items()
            if key.startswith("af-packet.") and key.endswith(".interface")
        }
        return 1 / max(len(ports - {"default"}), 1)
    return ONE_PROTOCOL_SHARE if name else 0


def is_about(culprit: Json, item: Json) -> bool:
    if "over_budget" in culprit:
        return False
    if "tls" in culprit:
        return bool(item["kind"] == "tls")
    if "sid" in culprit:
        return bool(
            item.get("sid") == culprit["sid"] and item["kind"] in ("blocks", "gated", "hits")
        )
    return all(item.get(key) == culprit.get(key) for key in ("setting", "interface"))


def finding_for(culprit: Json, settings: dict[str, str]) -> Json:
    if "over_budget" in culprit:
        cause = "too many rules came close to matching; --all lists those that slow the scan"
        return {"kind": "scans", "where": traffic.name_culprit(culprit), "cause": cause}
    if "sid" in culprit:
        cause = "its hits pass packets to Suricata"
        return {"kind": "hits", "sid": culprit["sid"], "msg": "", "where": "", "cause": cause}
    name = culprit["setting"]
    values = (value for key, value in settings.items() if key == name or key.endswith(f".{name}"))
    where = f"{name} = {value}" if (value := next(values, None)) else traffic.name_culprit(culprit)
    usual = DEEP_CAUSE if name.endswith("depth") else "the running Suricata has it"
    return {
        "kind": "setting",
        "setting": name,
        "where": where,
        "cause": MEASURED_CAUSES.get(name, usual),
    }


def add_counts(findings: list[Json], counts: Json, basis: str, settings: dict[str, str]) -> None:
    """The counts are a plugin's since_reload."""
    for culprit in counts["kept_by"]:
        own = [item for item in findings if is_about(culprit, item)]
        if not own:
            own = [finding_for(culprit, settings)]
            findings += own
        for item in own:
            item["packets"] = culprit["packets"]
    for item in findings:
        # The kernel names only a few of the rules that one packet hits.
        hits = int(item.get("hits", 0)) if item["kind"] in ("blocks", "gated", "hits") else 0
        if packets := max(item.get("packets", 0), min(hits, counts["kept_rule"])):
            item |= {"packets": packets, "share": traffic.share_of(packets, counts), "basis": basis}


def rank(
    findings: list[Json], settings: dict[str, str], counts: Json | None, basis: str
) -> list[Json]:
    """The costliest first. On a capture, what kept none of its packets is left out."""
    findings = [
        item | {"share": estimate(item, settings), "basis": "estimate"} for item in findings
    ]
    if counts:
        add_counts(findings, counts, basis, settings)

    def is_shown(item: Json) -> bool:
        if item["kind"] in ("hits", "scans"):
            return bool(item["share"] >= LEAST_HITS)
        # No capture shows these.
        if item["kind"] in ("off", "unfit", "slows") or item.get("setting") == "af-packet":
            return True
        return "packets" in item if basis == "capture" else bool(item["share"])

    shown = sorted(
        filter(is_shown, findings),
        key=lambda item: (item["kind"] != "off", -item["share"], item["cause"], item.get("sid", 0)),
    )
    return [
        {key: value for key, value in item.items() if key not in ("reach", "hits")}
        | {"share": float(f"{item['share']:.4g}")}
        for item in shown
    ]
