"""`make install` into a DESTDIR, and what it installs, used from there."""

import json
import os
import random
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from shipping import headers, make, run

from lab import ROOT, pcap
from lab.manual import broken_links
from lab.packets import SERVER, Tcp
from lab.suricata import QUICK_START, Suricata

PREFIX = "/opt/weir"
RELEASED_TOPICS = """bans commands daemon doctor faults filters fleet host install jails logs
    monitoring offload seccomp snort suricata"""
SEVEN, EIGHT = Suricata(7), Suricata(8)


def install(root):
    make("install", f"DESTDIR={root}", f"PREFIX={PREFIX}", f"SURICATA_SRC={headers(SEVEN)}")


def files(root):
    return {str(path.relative_to(root)) for path in root.rglob("*") if not path.is_dir()}


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("installed") / "a root"
    mask = os.umask(0o077)
    try:
        install(root)
    finally:
        os.umask(mask)
    return root


@pytest.fixture(scope="module")
def prefix(root):
    return root / PREFIX[1:]


def verify(prefix, suricata, folder):
    flow = Tcp((20000, 9999)).open()
    noise = random.Random(1).randbytes(100_000)
    flow.stream(SERVER, noise + b"WEIR-TEST-MARKER" + noise)
    rules = [prefix / "share/doc/weir/rules/weir.rules"]
    config = suricata.configure(folder, rules, QUICK_START | {"stream.reassembly.depth": "8kb"})
    command = [prefix / "bin/weir", "verify", "--json", "--suricata", suricata.program]
    command += ["-c", config, "-r", pcap.write(folder / "in.pcap", flow.packets)]
    return subprocess.run(command, cwd="/", capture_output=True, text=True, check=False)


def assert_main_job_works(prefix, suricata, folder):
    done = verify(prefix, suricata, folder)
    assert done.returncode == 0, done.stdout + done.stderr
    summary = json.loads(done.stdout)
    assert (summary["same"], summary["alerts"]) == (True, 1)
    assert summary["counters"]["skipped_packets"] > 150


def test_main_job_before_and_after_an_upgrade_of_suricata(prefix, tmp_path):
    rebuild = [prefix / "sbin/weir-rebuild", "--suricata"]
    assert_main_job_works(prefix, SEVEN, tmp_path / "seven")
    assert "fits" in run(*rebuild, SEVEN.program, "--check")

    aside = verify(prefix, EIGHT, tmp_path / "aside")
    assert aside.returncode == 1
    assert "run weir-rebuild" in aside.stdout + aside.stderr
    with pytest.raises(AssertionError, match=r"built for Suricata 7\.0\.\d+, not 8\.0"):
        run(*rebuild, EIGHT.program, "--check")
    before = files(prefix)
    with pytest.raises(AssertionError, match="configure there first"):
        run(*rebuild, EIGHT.program, "--source", tmp_path)

    run(*rebuild, EIGHT.program, "--source", headers(EIGHT), env=os.environ | {"CFLAGS": "-O0"})
    [added] = files(prefix) ^ before
    assert re.fullmatch(r"lib/weir/builds/8\.0\.\d+_rebuilt\.so", added)
    assert_main_job_works(prefix, EIGHT, tmp_path / "eight")
    assert "fits" in run(*rebuild, SEVEN.program, "--check")


def test_the_packages_loader_picks_the_build_that_fits(packages, suricata, tmp_path):
    for name in ("weir", "weir-suricata"):
        run("dpkg-deb", "-x", packages[name], tmp_path)
    prefix, builds = tmp_path / "usr", tmp_path / "usr/lib/weir/builds"
    [own] = builds.glob(f"{suricata.series}.*")
    [other] = set(builds.iterdir()) - {own}
    # These come first, and are named for this Suricata.
    version = own.name.partition("_")[0]
    (builds / f"{version}_a.so").write_text("no program")
    shutil.copy(other, builds / f"{version}_b.so")
    assert_main_job_works(prefix, suricata, tmp_path / "fits")

    shutil.rmtree(builds)
    aside = verify(prefix, suricata, tmp_path / "none")
    assert aside.returncode == 1
    assert "no usable build" in aside.stdout + aside.stderr


def test_all_is_readable_and_nothing_leads_outside(root):
    for path in root.rglob("*"):
        assert path.resolve().is_relative_to(root)
        assert path.stat().st_mode & 0o7777 in (0o644, 0o755), path
    assert {name.split("/")[0] for name in files(root)} == {"etc", "opt"}


def test_a_program_builds_against_libweirlog(root, prefix, tmp_path):
    manual = (ROOT / "docs/reference/libweirlog.md").read_text()
    (tmp_path / "main.c").write_text(re.search(r"```c\n(.*?)```", manual, re.S)[1])
    # pkg-config cannot print a path with a blank.
    (tmp_path / "root").symlink_to(root)
    places = {
        "PKG_CONFIG_SYSROOT_DIR": str(tmp_path / "root"),
        "PKG_CONFIG_LIBDIR": str(next(prefix.glob("lib/*/pkgconfig"))),
    }
    flags = run("pkg-config", "--cflags", "--libs", "weirlog", env=os.environ | places).split()
    run("cc", "main.c", *flags, cwd=tmp_path)
    assert "[libweirlog.so.1]" in run("readelf", "-d", tmp_path / "a.out")


def test_each_example_in_weir_yaml_is_valid(root, prefix, tmp_path):
    shipped = root / "etc/weir/weir.yaml"
    whole = tmp_path / "weir.yaml"
    whole.write_text(re.sub(r"^  #(?! [A-Z])", "  ", shipped.read_text(), flags=re.M))
    assert "\n  jails:\n" in whole.read_text()
    for config in (shipped, whole):
        run(prefix / "bin/weir", "-c", config, "run", "--check")


def test_systemd_accepts_the_units(prefix, tmp_path):
    units = list(prefix.glob("lib/systemd/system/*"))
    (tmp_path / "prefix").symlink_to(prefix)
    for unit in units:
        (tmp_path / unit.name).write_text(unit.read_text().replace(PREFIX, f"{tmp_path}/prefix"))
    copies = [tmp_path / unit.name for unit in units]
    assert len(copies) == 6
    assert "weir" not in run("systemd-analyze", "verify", "--man=no", *copies)


def test_the_whole_manual_is_installed_with_working_links(prefix):
    top = prefix / "share/doc/weir"
    assert files(top / "docs") == files(ROOT / "docs")
    assert broken_links(top) == []


def test_man_pages_render_and_lead_to_each_other(prefix):
    pages = {f"{path.stem}({path.suffix[1:]})": path for path in prefix.glob("share/man/*/*")}
    wide = os.environ | {"MANWIDTH": "200", "LC_ALL": "C.UTF-8", "MANROFFOPT": "-rHY=0"}
    texts = {name: run("man", "--warnings", "-l", path, env=wide) for name, path in pages.items()}
    units = "".join(unit.read_text() for unit in prefix.glob("lib/systemd/system/*"))
    for text in (*texts.values(), units):
        assert "troff:" not in text
        assert set(re.findall(r"\bweir[\w.-]*\(\d\)", text)) <= set(pages)
    assert {f"weir-{topic}(7)" for topic in RELEASED_TOPICS.split()} <= set(pages)
    assert "--ports LIST" in texts["weir(8)"]
    assert "offload.max-flows" in texts["weir.yaml(5)"]
    assert "weirlog_open(&log" in texts["libweirlog(3)"]
    assert "--source DIR" in texts["weir-rebuild(8)"]


SHELLS = {
    "bash": '. "$0"; COMP_WORDS=("$@") COMP_CWORD=$(($# - 1)); _weir; echo "${COMPREPLY[@]}"',
    # zsh picks by the prefix in compadd, which only its line editor can call.
    "zsh": 'compadd() { print -- ${(M)@[2,-1]:#$PREFIX*} }; _files() {}; file=$0; words=("$@");'
    "CURRENT=$# PREFIX=$words[-1]; () { . $file }",
}


@pytest.mark.parametrize("shell", SHELLS)
def test_completion(prefix, shell):
    script = next(prefix.glob(f"share/{shell}*/*/*weir"))

    def complete(line):
        return run(shell, "-c", SHELLS[shell], script, *line.split(" ")).split()

    source = Path(ROOT, "plugin/cli/main.c").read_text()
    table = re.findall(r'^    \{"(\w+)", weir_\w+,\s+"', source, re.M)  # those with a summary
    assert complete("weir ") == table
    assert complete("weir -c ban ban de") == ["del", "detach"]
    assert complete("weir ban add 192.0.2.7 --f") == ["--failures", "--file", "--force"]
    assert complete("weir import snort --o") == ["--output"]
    assert complete("weir -c ") == complete("weir host run -- ls -") == []


def test_make_is_quiet_and_right_without_a_compiler(tmp_path):
    plan = make("-n", "uninstall", f"DESTDIR={tmp_path}")
    assert make("-n", "uninstall", f"DESTDIR={tmp_path}", "CC=no-such-cc") == plan


def test_settings_outlast_a_second_install_and_uninstall(root, tmp_path):
    run("cp", "-a", f"{root}/.", tmp_path)
    (tmp_path / "etc/weir/weir.yaml").write_text("# mine\n")
    install(tmp_path)
    make("uninstall", f"DESTDIR={tmp_path}", f"PREFIX={PREFIX}")
    assert files(tmp_path) == {"etc/weir/weir.yaml", "etc/logrotate.d/weir"}
    assert (tmp_path / "etc/weir/weir.yaml").read_text() == "# mine\n"


def test_what_the_packages_hold_and_need(packages):
    def names(package):
        return re.findall(r"^[-l].* \.(/\S+)", run("dpkg-deb", "-c", packages[package]), re.M)

    def relations(package):
        return run("dpkg-deb", "-f", packages[package], "Depends", "Breaks", "Conflicts")

    assert set(packages) == {"weir", "weir-suricata", "weir-autorebuild"}
    assert "gcc" in relations("weir-autorebuild")
    assert "gcc" not in relations("weir") + relations("weir-suricata")
    assert {"/usr/lib/weir/weir.so", "/usr/sbin/weir-rebuild"} < set(names("weir-suricata"))
    assert {"weir", "weir.py", "weir.conf", "weirlog.h", "weirlog.pc", "libweirlog.so.1"} < {
        Path(name).name for name in names("weir")
    }
    assert not set(names("weir")) & set(names("weir-suricata"))
    assert "suricata" not in relations("weir") + relations("weir-suricata")
    assert all(needed in relations("weir") for needed in ("netbase", "python3", "libpcre2-8-0"))
