"""Advice for a Suricata that traffic passes through, where a fix must never end its blocking."""

from weir.engine import TRUE, Engine, capture_ports

from .finding import Finding, Level
from .machine import Machine

# The plugin's reason codes that show Suricata to be inline.
INLINE = ("ips-mode", "copy-mode", "stream-inline")
MODE_OFF = "set weir.offload.mode to off, and restart Suricata. Bans and jails go on working."
# The plugin names this setting in its reason only where nothing else about IPS mode is in the way.
OPT_IN = "weir.offload.inline"
NO_DEFRAG = "needs defrag: no"
LEAVE_PORT = "Leave it so, since traffic passes through Suricata there."


def without_offload(machine: Machine, check: str, text: str, mend: str) -> Finding:
    return Finding(
        Level.BROKEN,
        check,
        text,
        mend,
        file=machine.file_of("offload"),
        paste="weir.offload.mode: off",
    )


def stay_inline(machine: Machine, text: str) -> Finding:
    if OPT_IN in text:
        mend = (
            "Try your rules with `weir verify --simulate-ips`, then turn it on and restart "
            "Suricata. Its capture and the firewall need no change."
        )
        file = machine.file_of("offload")
        return Finding(Level.BROKEN, "offload", text, mend, file=file, paste=f"{OPT_IN}: yes")
    if NO_DEFRAG in text:
        mend = (
            f"Set it for both interfaces in {machine.suricata_yaml}, and restart Suricata, which "
            "then reassembles fragments itself."
        )
        return Finding(Level.BROKEN, "offload", text, mend)
    return without_offload(machine, "offload", text, f"Keep Suricata inline: {MODE_OFF}")


def copy_modes(engine: Engine) -> dict[str, str]:
    return {
        name: port.get("copy-mode", "none") if "copy-iface" in port else "none"
        for name, port in capture_ports(engine.settings).items()
    }


def defragments(port: dict[str, str], version: str) -> bool:
    """Whether the kernel reassembles fragments for the port's sockets."""
    kind = port.get("cluster-type")
    if port.get("threads") == "1" or kind not in (None, "cluster_flow", "cluster_rollover"):
        return False
    if "defrag" in port:
        return port["defrag"].lower() in TRUE
    return version.startswith("7.") and not kind


def forwarding_reason(machine: Machine, engine: Engine, version: str) -> str:
    """Why no interface can have the offload, or "". A trial on a capture does not show this."""
    modes, ports = copy_modes(engine), capture_ports(engine.settings)
    copying = {name: mode for name, mode in modes.items() if mode in ("ips", "tap")}
    wanted = str(machine.section("offload").get("inline")).lower() in TRUE
    if not copying or not (wanted or "ips" in copying.values() or copying == modes):
        return ""
    mode = min(copying.values())
    if machine.settings["mode"] == "packet":
        return f"packet mode cannot forward for copy-mode {mode}"
    if not wanted:
        return f"with copy-mode {mode} it needs {OPT_IN}: yes"
    for name, mode in copying.items():
        target = ports[name]["copy-iface"]
        if target not in copying or ports[target]["copy-iface"] != name:
            return f"{name}: its copy-iface {target} does not copy back to it"
        if defragments(ports[name], version):
            return f"{name}: with copy-mode {mode} and several threads it {NO_DEFRAG}"
    return ""
