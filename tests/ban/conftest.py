import pytest
from banlab import Wire


@pytest.fixture
def wire(cleanup, tmp_path):
    return Wire(cleanup, tmp_path)
