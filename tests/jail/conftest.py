import pytest

from lab.jails import Jails


@pytest.fixture
def site(cleanup, tmp_path):
    site = Jails(cleanup, tmp_path)
    yield site
    site.node.close()
