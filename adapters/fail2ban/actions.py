"""Tells from a jail's actions what its bans block."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from .definition import Call, Definition
from .ini import ConfigError
from .values import words

BY_PORT = ("iptables", "nftables", "firewallcmd", "weir", "pf", "ipfw", "bsd-ipfw", "osx-ipfw")
WHOLE_ADDRESS = (
    *("route", "shorewall", "ufw", "hostsdeny", "apf", "csf", "ipfilter", "npf"),
    *("firewallcmd-allports", "iptables-xt_recent-echo"),
)
STOPS_PACKETS = re.compile(r"drop|reject|deny|tarpit|block|unreach|prohibit|return-", re.I)
# These options narrow a ban in a way that weir has no setting for.
NARROWING = {
    "application": "blocked one application; the ban covers every port",
    "destination": "blocked one destination; the ban covers all",
    "chain": "blocked in one chain; the ban covers all that comes in, forwarded or not",
}
USUAL = ("", "any", "input", "f2b-chain", "input_direct", "<known/chain>")
# Chains and hooks that see forwarded packets, whose ports NAT may have changed.
FORWARDING = re.compile(r"docker|forward", re.I)
FIREWALL_COMMAND = re.compile(r"\b(ip6?tables|nft|ipset|firewall-cmd|ufw|blackhole)\b")
EVERY_PORT = {"0:65535", "1:65535", "all", "any"}


@dataclass
class Scope:
    """What a ban blocks. None stands for all."""

    blocks: bool = False
    merged: bool = False  # of actions that differ in both ports and protocols
    ports: list[str] | None = field(default_factory=list)
    protocols: list[str] | None = field(default_factory=list)

    def widen(self, ports: list[str] | None, protocols: list[str] | None) -> None:
        same_ports, same_protocols = ports == self.ports, protocols == self.protocols
        self.merged |= self.blocks and not (same_ports or same_protocols)
        self.blocks = True
        self.ports = union(self.ports, ports)
        self.protocols = union(self.protocols, protocols)


def union(one: list[str] | None, other: list[str] | None) -> list[str] | None:
    return None if one is None or other is None else list(dict.fromkeys(one + other))


def is_of(call: Call, families: tuple[str, ...]) -> bool:
    return re.match(rf"({'|'.join(families)})\b", call.name) is not None


def definition_of(folder: Path, call: Call) -> Definition:
    """Without <known/...> options, which only repeat the action's own defaults."""
    options = {key: value for key, value in call.options.items() if "<known/" not in value}
    return Definition(folder / "action.d", Call(call.name, options))


def settings_of(folder: Path, call: Call) -> dict[str, str]:
    try:
        action = definition_of(folder, call)
        keys = ("port", "protocol", "type", "blocktype", "actionban", "chain", "chain_hook")
        return {key: action.get(key) or "" for key in keys}
    except ConfigError:
        return call.options


def ports_of(call: Call, settings: dict[str, str]) -> list[str] | None:
    ports = [re.sub(r"^(\d+)-(\d+)$", r"\1:\2", port) for port in words(settings.get("port"))]
    unlimited = "allports" in call.name or settings.get("type") == "allports"
    return None if unlimited or not ports or EVERY_PORT & set(ports) else ports


def forwarding_chain(settings: dict[str, str]) -> str | None:
    names = (settings.get(key, "") for key in ("chain", "chain_hook"))
    return next((name for name in names if FORWARDING.search(name)), None)


def add_action(scope: Scope, call: Call, settings: dict[str, str]) -> Iterator[str]:
    """Yields what changes on the way."""
    known = is_of(call, WHOLE_ADDRESS + BY_PORT)
    if not (known or FIREWALL_COMMAND.search(settings.get("actionban", ""))):
        yield f"the action {call.name} is not carried over"
        return
    if (target := settings.get("blocktype")) and not STOPS_PACKETS.search(target):
        yield f"the action {call.name} is not carried over: its blocktype is {target}"
        return
    protocols = words(settings.get("protocol", "").lower())
    if is_of(call, WHOLE_ADDRESS):
        scope.widen(None, None)
    else:
        ports, unlimited = ports_of(call, settings), not protocols or "all" in protocols
        if ports and (chain := forwarding_chain(settings)):
            yield (
                f"in {chain}, port {','.join(ports)} is a container's or another host's, while "
                "weir sees the published one: the ban covers all ports"
            )
            ports = None
        scope.widen(ports, None if unlimited else protocols)
    if not known:
        yield f"the action {call.name} is taken as a plain ban, and is not run"
    for option, change in NARROWING.items():
        if call.options.get(option, "").lower() not in USUAL:
            yield f"{call.name} {change}"


def read_scope(folder: Path, actions: list[Call], notes: list[str]) -> Scope:
    scope = Scope()
    for call in actions:
        notes += add_action(scope, call, settings_of(folder, call))
    if scope.merged and (scope.ports or scope.protocols):
        notes.append("its actions become one ban, of all their ports in each of their protocols")
    return scope
