import pytest
from shipping import make

from lab import ROOT
from lab.suricata import Suricata


@pytest.fixture(scope="session")
def packages():
    """Both, by name, made of the objects that the other tests run."""
    make("deb", "REUSE=yes", f"SURICATA={Suricata(7).program}")
    return {file.name.partition("_")[0]: file for file in (ROOT / "build/deb").glob("*.deb")}
