from contextlib import ExitStack

import pytest
from monitor_lab import Busy, lone_node

from lab.suricata import Suricata


@pytest.fixture(autouse=True)
def no_fixed_size(monkeypatch):
    """These would overrule the size of any terminal."""
    for name in ("COLUMNS", "LINES"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture(scope="module")
def busy():
    """Shared, so a test must leave it as it was."""
    with ExitStack() as cleanup:
        yield Busy(cleanup, Suricata(8)).work()


@pytest.fixture
def node(cleanup, tmp_path):
    return lone_node(cleanup, tmp_path)
