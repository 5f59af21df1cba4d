"""For tests that `make test` runs on one Suricata only."""

import pytest

from lab.suricata import Suricata


def on(series: int) -> pytest.MarkDecorator:
    """Runs the test on that Suricata, and on the other only in `make test-full`."""
    other = pytest.param(Suricata(15 - series), marks=pytest.mark.full)
    return pytest.mark.parametrize(
        "suricata", [Suricata(series), other], ids=lambda one: f"suricata{one.series}"
    )
