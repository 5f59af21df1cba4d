"""Advice for a Suricata that traffic passes through, where a fix must never end its blocking."""

import re

from weir.engine import Engine

from .finding import Finding, Level
from .machine import Machine

# The plugin's reason codes that show Suricata to be inline.
INLINE = ("ips-mode", "copy-mode", "stream-inline")
MODE_OFF = "set weir.offload.mode to off, and restart Suricata. Bans and jails go on working."
# The plugin names this setting in its reason only where nothing else about IPS mode is in the way.
OPT_IN = "weir.offload.inline"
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
            "Suricata. The firewall needs no change."
        )
        file = machine.file_of("offload")
        return Finding(Level.BROKEN, "offload", text, mend, file=file, paste=f"{OPT_IN}: yes")
    return without_offload(machine, "offload", text, f"Keep Suricata inline: {MODE_OFF}")


def copy_modes(engine: Engine) -> dict[str, str]:
    settings = engine.settings
    ports = {
        settings[name]: name.removesuffix("interface")
        for name in settings
        if re.fullmatch(r"af-packet\.\d+\.interface", name)
    }
    default = settings.get(f"{ports.pop('default', '')}copy-mode", "none")
    return {
        name: settings.get(f"{port}copy-mode", default)
        if f"{port}copy-iface" in settings
        else "none"
        for name, port in ports.items()
    }


def forwarding_reason(engine: Engine) -> str:
    """Why no interface can have the offload, or "". A trial on a capture does not show this."""
    modes = set(copy_modes(engine).values())
    if "ips" not in modes and modes != {"tap"}:
        return ""
    return f"with copy-mode {min(modes - {'none'})} a skipped packet would not be forwarded"
