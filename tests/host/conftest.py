import pytest
from host_bed import Bed


@pytest.fixture
def bed(cleanup, tmp_path):
    made = Bed(cleanup, tmp_path)
    yield made
    if hasattr(made, "daemon") and made.daemon.poll() is None:
        made.stop()  # fails on a leak too
