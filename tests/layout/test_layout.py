"""Dependencies point one way, as docs/internals/architecture.md says."""

import re
import subprocess
from collections import Counter, defaultdict
from graphlib import TopologicalSorter
from pathlib import Path

from lab import ROOT

EVERYWHERE = ["bpf/base.h", "plugin/core/*.h"]
PART = ["plugin/core/db/*.h", "plugin/parts/sids.h"]
BAN_API = "plugin/parts/ban/*.h"  # its subfolders are private
# What the files under each folder may include, beside that folder's own headers and EVERYWHERE.
INCLUDES = {
    "bpf/ban": [],
    "bpf/host": [],
    "bpf/offload": [],
    "plugin/core": [],
    "plugin/parts": ["plugin/suricata/offload/settings.h"],
    "plugin/parts/action": [*PART, BAN_API],
    "plugin/parts/ban": [*PART, "bpf/ban/ban.h"],
    "plugin/parts/fleet": [*PART, BAN_API],
    "plugin/parts/host": [*PART, "bpf/host/host.h", "bpf/host/model.h", "bpf/host/facts.h"],
    "plugin/parts/jail": [
        *PART,
        BAN_API,
        "plugin/worker/filter/filter.h",
        "adapters/libweirlog/*.h",
    ],
    "plugin/parts/seccomp": [*PART, "plugin/parts/host/*.h", "bpf/host/host.h"],
    "plugin/worker/action": ["plugin/core/http/*.h", "plugin/parts/action/job.h"],
    "plugin/worker/filter": [],
    "plugin/worker": [
        "plugin/parts/jail/nodes.h",
        "plugin/parts/jail/wire.h",
        "plugin/parts/jail/sources/kind.h",
    ],
    "adapters/libweirlog": [],
    "adapters/sources": [
        "plugin/worker/source.h",
        "plugin/worker/filter/syslog_header.h",
        "plugin/worker/filter/filter.h",
        "plugin/parts/jail/sources/*.h",
        "adapters/libweirlog/*.h",
    ],
    "plugin/suricata/offload": ["bpf/offload/*.h"],
    "plugin/suricata/link": [],
    "plugin/suricata/engine": [
        "bpf/offload/*.h",
        "plugin/parts/*.h",
        "plugin/suricata/link/*.h",
        "plugin/suricata/offload/*.h",
    ],
    "plugin/suricata": [],
    "plugin/daemon": ["plugin/parts/*.h"],
    "plugin/cli": [
        *PART,
        "bpf/host/host.h",
        "plugin/core/http/*.h",
        "plugin/daemon/*.h",
        "plugin/parts/*.h",
        "plugin/parts/*/*.h",
        "plugin/parts/jail/sources/*.h",
        "plugin/worker/*.h",
        "plugin/worker/action/perform.h",
        "plugin/worker/filter/*.h",
        "adapters/*/*.h",
        *(f"plugin/suricata/offload/{name}.h" for name in ("mirror", "pause", "settings")),
    ],
}
# Which subpackages of weir each may import. All may import its plain modules.
IMPORTS = {"doctor": {"fail2ban"}}
PACKAGE = ROOT / "build/python/weir"
SOURCES = [
    path.relative_to(ROOT)
    for top in ("bpf", "plugin", "adapters")
    for path in sorted((ROOT / top).rglob("*.[ch]"))
    if path.name != "base.h"
]


def includes_of(path):
    """Yields each header that is named in quotes, and its path unless it is not the project's."""
    for name in re.findall(r'^#include "(.*)"', (ROOT / path).read_text(), re.M):
        places = (Path(top, name) for top in (".", "plugin", "adapters", path.parent))
        yield name, next((place for place in places if (ROOT / place).is_file()), None)


def may_include(path, header):
    folder = next(folder for folder in path.parents if str(folder) in INCLUDES)
    own = header.parent == folder if folder.name == "parts" else header.is_relative_to(folder)
    return own or any(header.match(allowed) for allowed in EVERYWHERE + INCLUDES[str(folder)])


def test_includes_point_one_way():
    pairs = [(path, header) for path in SOURCES for _, header in includes_of(path) if header]

    assert len(pairs) > 500
    assert [f"{path}: {header}" for path, header in pairs if not may_include(path, header)] == []
    assert not may_include(Path("plugin/core/log.c"), Path("plugin/parts/ban/ban.h"))


def test_only_the_engine_includes_suricatas_headers():
    users = {
        str(path.parent)
        for path in SOURCES
        for name, header in includes_of(path)
        if (not header and not name.endswith(".skel.h")) or name.endswith("engine/compat.h")
    }

    assert users == {"plugin/suricata/engine"}


def test_no_files_call_each_other_in_a_circle():
    glue = sorted((ROOT / "build/obj").glob("glue-8*"))[-1]
    inside = [Path(*path.parts[2:]) for path in SOURCES if path.is_relative_to("plugin/suricata")]
    objects = [ROOT / "build/obj" / path.with_suffix(".o") for path in SOURCES]
    objects += [glue / path.with_suffix(".o") for path in inside]
    command = ["nm", "-gAP", *sorted({path for path in objects if path.exists()})]
    owners, needs = {}, defaultdict(set)
    for line in subprocess.check_output(command, text=True).splitlines():
        file, symbol, kind = line.split()[:3]
        if kind == "U":
            needs[file].add(symbol)
        else:
            owners[symbol] = file
    calls = {file: {owners[name] for name in needs[file] & owners.keys()} for file in needs}

    assert len(list(TopologicalSorter(calls).static_order())) > 150


def test_each_struct_has_a_name_of_its_own():
    texts = ((ROOT / path).read_text() for path in SOURCES)
    names = Counter(name for text in texts for name in re.findall(r"struct (weir_\w+) {", text))

    assert [name for name, count in names.items() if count > 1] == []


def test_python_imports_point_one_way():
    subpackages = {path.name for path in PACKAGE.iterdir() if (path / "__init__.py").exists()}
    wrong = []
    for path in [*PACKAGE.glob("*.py"), *PACKAGE.glob("*/*.py")]:
        lines = re.findall(r"^\s*(?:from|import) weir\b(.*)", path.read_text(), re.M)
        used = {word for line in lines for word in re.findall(r"\w+", first_names(line))}
        own = path.parent.name
        wrong += [(path, name) for name in used & subpackages - IMPORTS.get(own, set()) - {own}]

    assert subpackages >= {"doctor", "snort", "fail2ban"}
    assert wrong == []


def first_names(rest):
    """The members of weir in `weir.a.b import c` or in `weir import a, b`."""
    return re.match(r"\.\w+|.*", rest)[0]


def test_the_tree_has_no_symbolic_links():
    tops = [top for top in ROOT.iterdir() if top.name != "build" and not top.name.startswith(".")]

    assert [path for top in tops for path in (top, *top.rglob("*")) if path.is_symlink()] == []
