"""Run with a fail2ban on the path: prints the failures that its server would find in a log."""

import json
import sys

from fail2ban.client.filterreader import FilterReader
from fail2ban.server.filter import Filter
from fail2ban.server.mytime import MyTime

SETTERS = {
    "prefregex": lambda matcher, value: setattr(matcher, "prefRegex", value),
    "addfailregex": Filter.addFailRegex,
    "addignoreregex": Filter.addIgnoreRegex,
    "maxlines": Filter.setMaxLines,
    "datepattern": Filter.setDatePattern,
}


class Mended(Filter):
    """fail2ban blames a connection's earlier IPv4 address for a line that names an IPv6 one."""

    def _mergeFailure(self, mlfid, fail, *rest):
        if fail.get("ip6") and (known := self.mlfidCache.get(mlfid)):
            known[1].pop("ip4", None)
        return super()._mergeFailure(mlfid, fail, *rest)


def load(folder, name, options):
    matcher = Mended(None)
    matcher.returnRawHost, matcher.checkFindTime = True, False
    reader = FilterReader(name, "jail", options, basedir=folder)
    reader.read()
    reader.getOptions({})
    for kind, _, key, value, *_ in reader.convert():
        for item in value if kind == "multi-set" else [value]:
            if key in SETTERS:
                SETTERS[key](matcher, item)
    return matcher


def failures(matcher, lines):
    for number, line in enumerate(lines, 1):
        for _, _, _, groups in matcher.processLine(line):
            yield number, next(groups[x] for x in ("ip4", "ip6", "dns") if groups.get(x))


if __name__ == "__main__":
    MyTime.setTime(1124013600)
    jobs = json.load(sys.stdin)
    json.dump(
        [list(failures(load(sys.argv[1], name, options), lines)) for name, options, lines in jobs],
        sys.stdout,
    )
