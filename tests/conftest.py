from contextlib import ExitStack
from zlib import crc32

import pytest

from lab import CORPUS, pcap
from lab.suricata import Suricata

pytest.register_assert_rewrite("lab.jails", "lab.twins", "lab.verify")


def pytest_addoption(parser):
    parser.addoption("--full", action="store_true", help="add the exhaustive tests")


def is_repeat(item):
    """`once(seed={1: 7})` leaves the cases with seed 1 on Suricata 8 to `make test-full`.

    A bare `once` picks the series of each case by its name.
    """
    marks = list(item.iter_markers("once"))
    params = item.callspec.params if marks and hasattr(item, "callspec") else {}
    if params.get("suricata") not in (7, 8):
        return False
    named = [series.get(params[name]) for mark in marks for name, series in mark.kwargs.items()]
    case = item.name.replace(f"suricata{params['suricata']}", "")
    chosen = named or [7 + crc32(case.encode()) % 2]
    return any(series not in (None, params["suricata"]) for series in chosen)


def pytest_collection_modifyitems(config, items):
    if not config.getoption("--full"):
        items[:] = [one for one in items if not (one.get_closest_marker("full") or is_repeat(one))]


@pytest.fixture(scope="session", params=[7, 8], ids=lambda series: f"suricata{series}")
def suricata(request):
    return Suricata(request.param)


@pytest.fixture
def cleanup():
    with ExitStack() as stack:
        yield stack


@pytest.fixture(scope="session")
def captures():
    if not CORPUS.exists():
        pytest.skip(f"there is no corpus at {CORPUS}")
    return sorted((CORPUS / "pcaps").iterdir())


@pytest.fixture(scope="session")
def whole_corpus(captures, tmp_path_factory):
    return pcap.write(tmp_path_factory.mktemp("corpus") / "all.pcap", pcap.in_sequence(captures))
