"""What the converted rules need of Suricata's configuration, as lines to paste."""

import json
import re
from collections.abc import Iterator
from typing import NamedTuple

from weir.snort import header, labels
from weir.snort.inputs import Filter, Inputs
from weir.snort.model import Draft, LeftOut
from weir.snort.values import number, prose

# What the suricata.yaml, classification.config and reference.config of 7 and 8 define.
SERVERS = ("HTTP", "SMTP", "SQL", "DNS", "TELNET", "DC")
VARIABLES = {
    "HOME_NET": "[192.168.0.0/16,10.0.0.0/8,172.16.0.0/12]",
    "EXTERNAL_NET": "!$HOME_NET",
    "AIM_SERVERS": "$EXTERNAL_NET",
    **{f"{name}_SERVERS": "$HOME_NET" for name in SERVERS},
    **{
        f"{name}_{end}": "$HOME_NET"
        for name in ("DNP3", "MODBUS", "ENIP")
        for end in ("SERVER", "CLIENT")
    },
    **{"HTTP_PORTS": "80", "SHELLCODE_PORTS": "!80", "ORACLE_PORTS": "1521", "SSH_PORTS": "22"},
    **{"DNP3_PORTS": "20000", "MODBUS_PORTS": "502", "FTP_PORTS": "21", "GENEVE_PORTS": "6081"},
    **{"FILE_DATA_PORTS": "[$HTTP_PORTS,110,143]", "VXLAN_PORTS": "4789", "TEREDO_PORTS": "3544"},
}
CLASSES = set(
    """not-suspicious unknown bad-unknown attempted-recon successful-recon-limited
    successful-recon-largescale attempted-dos successful-dos attempted-user unsuccessful-user
    successful-user attempted-admin successful-admin rpc-portmap-decode shellcode-detect
    string-detect suspicious-filename-detect suspicious-login system-call-detect tcp-connection
    trojan-activity unusual-client-port-connection network-scan denial-of-service
    non-standard-protocol protocol-command-decode web-application-activity web-application-attack
    misc-activity misc-attack icmp-event inappropriate-content policy-violation
    default-login-attempt targeted-activity exploit-kit external-ip-check domain-c2 pup-activity
    credential-theft social-engineering coin-mining command-and-control""".split()
)
SYSTEMS = set(
    """bugtraq bid cve secunia arachnids mcafee nessus url et etpro telus osvdb threatexpert md5
    exploitdb openpacket securitytracker xforce msft""".split()
)
# What Snort comes with beyond those.
SNORT_VARIABLES = {
    **{f"{name}_SERVERS": "$HOME_NET" for name in ("SIP", "SSH", "FTP", "SNMP")},
    **{"SIP_PORTS": "[5060,5061,5600]", "GTP_PORTS": "[2123,2152,3386]", "MAIL_PORTS": "[110,143]"},
}
SNORT_PRIORITIES = {"sdf": "2", "file-format": "1", "malware-cnc": "1", "client-side-exploit": "1"}


class Need(NamedTuple):
    # address-groups, port-groups, or the name of one of Suricata's files
    where: str
    name: str
    definition: str
    # missing: Suricata lacks it. guessed: so does the input. other: Snort's value is another.
    why: str = "missing"


def as_list(value: str) -> str:
    """Snort 3 separates with spaces, and needs no brackets."""
    value = re.sub(r"(?<=[\[!,]) | (?=[\],])", "", " ".join(prose(value).split())).replace(" ", ",")
    value = header.WRAPPED_VARIABLE.sub(r"$\1", value)
    bare = value
    for _ in range(header.DEEPEST_LIST):
        bare = re.sub(r"\[[^\[\]]*\]", "", bare)
    return f"[{value}]" if "," in bare else value


class Needs:
    def __init__(self, inputs: Inputs, defined: dict[str, str] | None) -> None:
        self.inputs = inputs
        self.defined = VARIABLES if defined is None else defined
        # The lists of addresses and ports in use, and whether each is of ports.
        self.groups: set[tuple[str, bool]] = set()
        self.classes: set[str] = set()
        self.systems: set[str] = set()
        self.thresholds: dict[tuple[int, int], str] = {}
        self.filters: list[Need] = []
        for found in inputs.filters:
            try:
                self._filter(found)
            except LeftOut as error:
                inputs.problems.append((found.place, f"{found.kind} was not converted: {error}"))

    def _filter(self, found: Filter) -> None:
        settings = dict(found.settings)
        gid, sid = number(settings.pop("gen_id", "1")), number(settings.pop("sig_id", "0"))
        start = f"gen_id {gid}, sig_id {sid}"
        if found.kind == "suppress":
            if "ip" in settings:
                settings["ip"] = header.group(as_list(settings["ip"]), False)
            line = ", ".join([f"suppress {start}", *map(" ".join, settings.items())])
        elif sid:
            self.thresholds[gid, sid] = labels.rate(settings, with_type=True)
            return
        else:
            line = f"threshold {start}, {labels.rate(settings, with_type=True)}"
        self.filters.append(Need("threshold.config", f"{gid}:{sid}", prose(line)))

    def complete(self, draft: Draft, gid: int, sid: int) -> None:
        """Put into the rule what Snort's configuration says about it."""
        if threshold := self.thresholds.get((gid, sid)):
            draft.effects = [effect for effect in draft.effects if effect[0] != "threshold"]
            draft.effects.append(("threshold", threshold))
        named = dict(draft.labels)
        kind = named.get("classtype")
        if kind and kind not in CLASSES and "priority" not in named:
            priority = self._class(kind)[1]
            if re.fullmatch("[1-9][0-9]?", priority) and priority != "3":
                draft.labels.append(("priority", priority))

    def note(self, draft: Draft) -> None:
        source, sports, _, target, dports = draft.ends
        self.groups.update(((source, False), (target, False), (sports, True), (dports, True)))
        for name, value in draft.labels:
            if name == "classtype":
                self.classes.add(value)
            elif name == "reference":
                self.systems.add(value.partition(",")[0].lower())

    def _class(self, name: str) -> tuple[str, str]:
        return self.inputs.classes.get(name) or (name, SNORT_PRIORITIES.get(name, "3"))

    def _variable(self, name: str, ports: bool) -> tuple[str, str]:
        """A value for the variable, and why Suricata needs it, if it does."""
        given = as_list(self.inputs.variables.get(name, ""))
        if name in self.defined:
            return given, "other" if given and given != as_list(self.defined[name]) else ""
        if value := given or SNORT_VARIABLES.get(name) or VARIABLES.get(name):
            return value, "missing"
        return "any" if ports else "$HOME_NET", "guessed"

    def _variables(self) -> Iterator[Need]:
        pending, seen = sorted(self.groups), set()
        while pending:
            text, ports = pending.pop()
            for name in header.VARIABLE.findall(text):
                if (name, ports) not in seen:
                    seen.add((name, ports))
                    value, why = self._variable(name, ports)
                    pending.append((value, ports))
                    if why:
                        where = "port-groups" if ports else "address-groups"
                        yield Need(where, name, f"{name}: {json.dumps(value)}", why)

    def all(self) -> list[Need]:
        needs = sorted(self._variables())
        for name in sorted(self.classes - CLASSES):
            line = f"config classification: {name},{','.join(self._class(name))}"
            needs.append(Need("classification.config", name, prose(line)))
        for name in sorted(self.systems - SYSTEMS):
            url = self.inputs.systems.get(name)
            line = f"config reference: {name} {url or 'http://'}"
            needs.append(
                Need("reference.config", name, prose(line), "missing" if url else "guessed")
            )
        return needs + self.filters
