"""The compose file. test_install_container.py runs the image as it says."""

from pathlib import Path

import pytest
from compose import FOLDER, service

from lab import ROOT


def test_docker_compose_accepts_it():
    found = service(INTERFACE="ens3")
    assert found["command"] == ["--af-packet=ens3"]
    assert Path(found["build"]["context"]) == ROOT
    assert (ROOT / found["build"]["dockerfile"]).is_file()
    sources = {volume["target"]: volume["source"] for volume in found["volumes"]}
    assert Path(sources["/etc/weir/weir.yaml"]).is_file()


def test_with_the_lines_for_jails_but_not_with_a_mistake(tmp_path):
    text, file = (FOLDER / "compose.yaml").read_text(), tmp_path / "compose.yaml"
    file.write_text(text.replace("# - ", "- "))
    assert service(file)["cap_add"][4:] == ["SETUID", "SETGID", "CHOWN", "KILL"]
    file.write_text(text.replace("cap_drop", "cap_dorp"))
    with pytest.raises(AssertionError, match="cap_dorp"):
        service(file)
