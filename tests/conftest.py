from contextlib import ExitStack

import pytest

from lab import CORPUS, pcap
from lab.suricata import Suricata

pytest.register_assert_rewrite("lab.jails", "lab.twins", "lab.verify")


def pytest_addoption(parser):
    parser.addoption("--full", action="store_true", help="add the exhaustive tests")


def is_repeat(item):
    """`once(seed={1: 7})` leaves the cases with seed 1 on Suricata 8 to `make test-full`."""
    return any(
        series.get(item.callspec.params[name]) not in (None, item.callspec.params["suricata"])
        for mark in item.iter_markers("once")
        for name, series in mark.kwargs.items()
    )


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
