import pytest

from lab.wire import Wire


@pytest.fixture
def wire(cleanup, tmp_path):
    return Wire(cleanup, tmp_path)
