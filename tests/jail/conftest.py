import pytest
from jail_site import Site


@pytest.fixture
def site(cleanup, tmp_path):
    site = Site(cleanup, tmp_path)
    yield site
    site.close()
