"""Reads the bans that fail2ban would restore if it started now."""

import ipaddress
import math
import sqlite3
from bisect import bisect_right
from collections import Counter
from contextlib import closing
from itertools import accumulate
from pathlib import Path

from .ini import Config, ConfigError, Section
from .jail import Jail, Network
from .values import FOREVER

USUAL_DATABASE = "/var/lib/fail2ban/fail2ban.sqlite3"
# What fail2ban stores for a ban from before it kept their lengths.
UNKNOWN_LENGTH = -2

Ban = dict[str, str | int | None]


def find_database(folder: Path) -> Path | None:
    name = Section(Config(folder, "fail2ban"), "Definition").get("dbfile") or USUAL_DATABASE
    return None if name.lower() in ("none", ":memory:") else Path(name)


def read_rows(database: Path) -> list[tuple[str, str, float, float]]:
    query = """SELECT CAST(jail AS TEXT), CAST(ip AS TEXT), CAST(timeofban AS REAL),
        CAST(bantime AS REAL) FROM bips WHERE timeofban + bantime NOT NULL ORDER BY jail, ip"""
    try:
        with closing(sqlite3.connect(f"{database.resolve().as_uri()}?mode=ro", uri=True)) as link:
            link.text_factory = lambda data: data.decode(errors="replace")
            return link.execute(query).fetchall()
    except sqlite3.Error as error:
        raise ConfigError(f"cannot read the bans in {database}: {error}") from None


def end_of(start: float, length: float, longest: int) -> float:
    """A ban lasts no longer than its jail now allows."""
    if length == UNKNOWN_LENGTH:
        length = 600 if longest == FOREVER else longest
    return start + min(math.inf if value < 0 else value for value in (length, longest))


class Networks:
    """Tells quickly whether a network overlaps any of many."""

    def __init__(self, networks: list[Network]) -> None:
        spans = sorted(map(self._span, networks))
        self.starts = [start for start, _ in spans]
        self.furthest = list(accumulate((end for _, end in spans), max))

    @staticmethod
    def _span(network: Network) -> tuple[int, int]:
        family = network.version << 128
        return family + int(network.network_address), family + int(network.broadcast_address)

    def overlap(self, network: Network) -> bool:
        start, end = self._span(network)
        before = bisect_right(self.starts, end)
        return before > 0 and self.furthest[before - 1] >= start


def obstacle(jail: Jail | None, ignored: dict[str, Networks], address: str) -> str | None:
    if jail is None:
        return "their jail is not enabled"
    if not jail.scope.blocks:
        return "their jail blocks nothing on this machine"
    # A ban that stood here would keep the jail from making the rule again.
    if any(notifier.settings["recipe"] == "cloudflare" for notifier in jail.notifiers):
        return "their rules at Cloudflare end with fail2ban, and the jail must ban anew"
    try:
        banned = ipaddress.ip_network(address, strict=False)
    except ValueError:
        return "they are not of addresses"
    if ignored[jail.original].overlap(banned):
        return "their addresses are in ignoreip"
    return None


def live_bans(
    database: Path, jails: list[Jail], now: float
) -> tuple[list[Ban], Counter[tuple[str, str]]]:
    """The bans, as `weir ban add --file` takes them, and those left out, by jail and reason."""
    by_name = {jail.original: jail for jail in jails}
    ignored = {jail.original: Networks(jail.ignored) for jail in jails}
    bans: list[Ban] = []
    left_out = Counter[tuple[str, str]]()
    for name, address, start, length in read_rows(database):
        jail = by_name.get(name)
        end = end_of(start, length, jail.longest_ban if jail else FOREVER)
        if end <= now:
            continue
        if reason := obstacle(jail, ignored, address):
            left_out[name, reason] += 1
        elif jail:
            bans.append(
                {
                    "address": address,
                    "jail": jail.name,
                    "expires": None if end == math.inf else math.ceil(end),
                    "ports": ",".join(jail.scope.ports or []) or None,
                    "protocols": ",".join(jail.scope.protocols or []) or None,
                    "reason": "imported from fail2ban",
                }
            )
    return bans, left_out
