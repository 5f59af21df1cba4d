"""Building where there is no apt, no dpkg and no Rust."""

import os
import shlex
import shutil

import pytest
from shipping import headers, run
from test_install_make import assert_main_job_works

from lab import ROOT
from lab.suricata import Suricata

HIDE = """
    for top in bin include; do
        layer=$0/$top; mkdir -p $layer/{upper,work}
        mount -t overlay -o lowerdir=/usr/$top,upperdir=$layer/upper,workdir=$layer/work x /usr/$top
    done
    rm -f /usr/bin/{apt*,dpkg*,rustc,cargo,lowdown}
"""
FETCH = """
    . tools/debian.sh; WITH_SOURCES=yes apt_use "$0/apt" trixie-backports; cd "$0"
    private_apt source --download-only --tar-only suricata
"""


def without_apt(folder, script):
    """Runs it in a mount namespace, in which removing a file below /usr only hides it."""
    command = ["unshare", "--mount", "bash", "-ec", HIDE + script, folder / "layers"]
    return run(*command, cwd=ROOT, env={"PATH": "/usr/bin:/usr/sbin", "HOME": os.devnull})


def install(folder, suricata, source):
    words = [f"DESTDIR={folder}/root", f"SURICATA={suricata.program}", f"SURICATA_SRC={source}"]
    return without_apt(folder, f"make -s install {shlex.join(words)}")


def test_what_is_missing_is_named(tmp_path):
    shutil.copytree(Suricata(8).program.parent, tmp_path / "bin")
    (tmp_path / "root").symlink_to(Suricata(8).program.parent.parent / "root")
    with pytest.raises(AssertionError, match=r"Download suricata-8\.0\.\d+\.tar\.gz"):
        without_apt(tmp_path, f"tools/find-headers {tmp_path}/bin/suricata")
    with pytest.raises(AssertionError) as failure:
        without_apt(tmp_path, "rm -f /usr/include/{yaml,seccomp}.h /usr/bin/clang*; make -s")
    named = [line.split()[0] for line in str(failure.value).splitlines() if "(Ubuntu: " in line]
    assert named == ["yaml.h", "clang", "seccomp.h"]


def test_a_clang_of_another_name_is_found(tmp_path):
    script = "mv /usr/bin/clang-19 /usr/bin/clang-99; tools/find-clang"
    assert without_apt(tmp_path, script) == "clang-99\n"


def test_make_install_with_configured_headers(tmp_path):
    install(tmp_path, Suricata(8), headers(Suricata(8)))
    assert_main_job_works(tmp_path / "root/usr", Suricata(8), tmp_path / "run")


def release_tarball(folder):
    """Debian keeps upstream's tarball of Suricata 8."""
    run("bash", "-ec", FETCH, folder, cwd=ROOT)
    return next(folder.glob("suricata_*.orig.tar.?z"))


@pytest.mark.full
def test_rebuild_from_a_release_tarball(tmp_path):
    install(tmp_path, Suricata(7), headers(Suricata(7)))
    tarball, prefix = release_tarball(tmp_path), tmp_path / "root/usr"
    rebuild = f"{prefix}/sbin/weir-rebuild --suricata {Suricata(8).program} --source {tarball}"
    without_apt(tmp_path, rebuild)
    assert_main_job_works(prefix, Suricata(8), tmp_path / "run")
