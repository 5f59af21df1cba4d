import pytest

from lab.jails import Jails
from lab.services import SECRET, Web


@pytest.fixture
def site(cleanup, tmp_path, monkeypatch):
    for name in ("http_proxy", "https_proxy", "all_proxy", "HTTPS_PROXY", "ALL_PROXY"):
        monkeypatch.delenv(name, raising=False)
    site = Jails(cleanup, tmp_path)
    yield site
    site.node.close()


@pytest.fixture
def web(site):
    return Web(site.server)


@pytest.fixture
def secret(tmp_path):
    """Only root can read it."""
    path = tmp_path / "secret"
    path.write_text(f"{SECRET}\n")
    path.chmod(0o600)
    return path
