import pytest
from shipping import make

from lab.suricata import Suricata


@pytest.fixture(scope="session")
def packages(tmp_path_factory):
    """Both, by name, made of the objects that the other tests run."""
    folder = tmp_path_factory.mktemp("packages")
    make("deb", f"DEB={folder}", "REUSE=yes", f"SURICATA={Suricata(7).program}")
    return {file.name.partition("_")[0]: file for file in folder.glob("*.deb")}
