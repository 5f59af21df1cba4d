import pytest
from host_puppet import Puppet

from lab.detector import Detector


@pytest.fixture
def bed(cleanup, tmp_path):
    made = Detector(cleanup, tmp_path)
    yield made
    made.close()


@pytest.fixture
def puppet(bed):
    """Starts the detector with the settings that it is given, and a service under it."""
    return lambda **settings: Puppet(bed.watch(**{"sequence_alerts": False} | settings))
