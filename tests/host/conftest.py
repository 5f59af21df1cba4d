import pytest

from lab.detector import Detector


@pytest.fixture
def bed(cleanup, tmp_path):
    made = Detector(cleanup, tmp_path)
    yield made
    made.close()
