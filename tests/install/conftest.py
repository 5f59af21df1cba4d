import pytest
from shipping import headers, make

from lab.suricata import Suricata


@pytest.fixture(scope="session")
def packages(tmp_path_factory):
    """Each, by name, made of the objects that the other tests run."""
    folder = tmp_path_factory.mktemp("packages")
    builds = f"SURICATA={Suricata(7).program}", f"OFFERED={headers(Suricata(8))}"
    make("deb", f"DEB={folder}", "REUSE=yes", *builds)
    return {file.name.partition("_")[0]: file for file in folder.rglob("*.deb")}
