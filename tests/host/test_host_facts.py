"""What a profile learns as a fact, for whom it counts, and what its alert says."""

import os
import shutil

from lab import ROOT, net
from lab.detector import CONNECTS, LISTENS, MEMFD, READS, STARTS, WRITES, WRITTEN, Cgroup
from lab.scenarios import play


def test_the_lab_of_real_services(bed):
    outcomes = play(bed, days=3)
    assert {one.name for one in outcomes if not one.harmless and not one.by_facts} == {
        "the shop reads a key",
        "the script's tar reads the keys",
    }
    # Each is the first use of a folder, a port or a program, which no fact can tell from an act.
    assert {one.name for one in outcomes if one.harmless and one.by_facts} <= {
        "the shop makes a rare report",
        "the worker fails over to another port",
        "the script runs its monthly checksum",
    }


def test_what_a_shell_starts_counts_for_the_service(bed, puppet):
    service = puppet().train("run('sh', '-c', 'uname; :')")
    assert service.facts() == {"starts /usr/bin/dash", "starts /usr/bin/uname"}
    assert service.news("run('sh', '-c', 'uname -a; :')") == []

    start, write = service.alerts("run('sh', '-c', 'touch \"a b\"; :')")
    assert (start["sid"], start["path"]) == (STARTS, "/usr/bin/touch")
    assert (write["sid"], write["path"]) == (WRITES, f"{service.home}/a b")
    assert (write["executable"], write["program"]) == (str(service.path), "/usr/bin/touch")
    assert write["arguments"] == "touch a b"
    assert write["parents"].startswith("sh[")
    assert f"] < python3[{service.process.pid}] < " in write["parents"]
    assert {record["alert"]["severity"] for record in bed.records()} == {1}
    assert bed.profile("/usr/bin/dash")["facts"] == bed.profile("/usr/bin/touch")["facts"] == []


def test_a_binary_or_lone_shell_does_not_own_the_binaries_that_it_starts(bed):
    bed.watch()
    bed.play("[", "x", "/usr/bin/touch", bed.folder / "a", "]")
    bed.run("sh", "-c", f"cp /dev/null {bed.folder}/b; :")
    bed.run("env", "tee", bed.folder / "c")
    for starter, started in ((bed.player, "touch"), ("dash", "cp"), ("env", "tee")):
        assert bed.profile(starter)["facts"] == [f"starts /usr/bin/{started}"]
        assert bed.profile(started)["facts"][0].startswith("writes in ")


def test_another_cgroup_is_another_service_and_names_unit_and_container(bed, puppet):
    container = "0123456789abcdef" * 4
    group = Cgroup(bed.cleanup, f"docker-{container}.scope")
    service = puppet().train()
    enter = f"lambda: Path('{group.folder}/cgroup.procs').write_text('0')"
    *_, start = service.alerts(f"run('touch', 'a', preexec_fn={enter})")
    assert (start["path"], start["container"]) == ("/usr/bin/touch", container)
    assert start["unit"] == group.folder.name
    assert bed.profile("touch")["facts"] != []


def test_children_that_ran_before_weir_count_for_their_service(bed):
    group, script = Cgroup(bed.cleanup, "service"), bed.folder / "job"
    script.write_text(f"#!/bin/sh\nsh -c 'echo; read line; : >{bed.folder}/out'\n:\n")
    script.chmod(0o755)
    process = group.spawn(script)
    process.stdout.readline()
    bed.watch(cgroups=group.name)
    process.communicate(b"\n")
    assert [len(bed.profile(name)["facts"]) for name in (script, "dash")] == [1, 0]


def test_trees(puppet):
    service = puppet().train(
        "write('logs/2031-01-01/a')",
        "write('jobs/1234/out/a')",
        "write('db/a')",
        "write('/dev/null')",
    )
    assert service.facts() == {"writes in ~/logs", "writes in ~/jobs/*/out", "writes in ~/db"}
    known = ["logs/2031-01-02/b", "logs/old/deep/c", "jobs/9f3e/out/b", "jobs/tmpq_wertzu/out/b"]
    assert service.news(*(f"write('{path}')" for path in known)) == []
    assert service.news("write('logs2/a')", "write('jobs/77/in/a')", "write('a')") == [
        "writes in ~/logs2",
        "writes in ~/jobs/*/in",
        "writes in ~",
    ]


def test_paths_are_the_kernels(puppet):
    service = puppet().train("write('logs/a')")
    (service.home / "keys").mkdir()
    (service.home / "logs/link").symlink_to("../keys/a")
    assert service.news("write('logs/link')") == ["writes in ~/keys"]
    (service.home / "logs").rename(service.home / "moved")
    assert service.news("write('moved/a')") == ["writes in ~/moved"]
    assert service.news("ctypes.CDLL(None).open(b'missing/a', os.O_WRONLY | os.O_CREAT)") == []


def test_a_written_file_that_is_renamed_into_place(puppet):
    service = puppet().train(
        "write('logs/a')", "run('sh', '-c', 'cp logs/a logs/b; mv logs/b logs/c')"
    )
    for name in ("keys", "cron"):
        (service.home / name).mkdir()
    assert service.news("write('logs/d')", "os.rename('logs/d', 'keys/d')") == ["writes in ~/keys"]
    assert service.news("run('sh', '-c', 'cp logs/a logs/e; mv logs/e cron')") == [
        "writes in ~/cron"
    ]


def test_each_way_to_open_and_any_descriptor(puppet):
    service = puppet().train()
    how = "(ctypes.c_uint64 * 3)(0o101, 0o600, 0)"
    ways = {
        "open": "2, b'open/a', 0o101, 0o600",
        "creat": "85, b'creat/a', 0o600",
        "openat": "257, -100, b'openat/a', 0o100, 0o600",
        "other": f"437, -100, b'other/a', {how}, ctypes.c_size_t(24)",
    }
    for name, arguments in ways.items():
        (service.home / name).mkdir()
        assert service.news(f"ctypes.CDLL(None).syscall({arguments})") == [f"writes in ~/{name}"]
    # Each takes the next descriptor, through the table's growth and past a gap.
    service.do("[os.dup(0) for _ in range(110)]")
    for number in range(20):
        (service.home / f"x{number}").mkdir()
    keep = "[os.open(f'x{number}/a', 0o101) for number in range(20)]"
    assert len(service.news(keep)) == 20
    assert service.news("os.close(30)", "write('gap/a')") == ["writes in ~/gap"]


def test_threads_that_open_at_once(puppet):
    service = puppet().train()
    for number in range(50):
        (service.home / f"x{number}").mkdir()
    churn = "lambda: [os.close(os.open('/dev/null', 0)) for _ in iter(int, 1)]"
    service.do(f"threading.Thread(target={churn}, daemon=True).start()")
    assert len(service.news("[open(f'x{number}/a', 'w').close() for number in range(50)]")) == 50


def test_open_of_a_descriptor_that_was_just_closed_and_then_a_wait_for_a_lock(puppet):
    service = puppet().train()
    (service.home / "late").mkdir()
    script = ROOT / "tests/host/services/late_open.py"
    assert service.do(f"__import__('runpy').run_path('{script}')['late_open']('late/a')")
    assert service.news() == ["writes in ~/late"]


def test_reads_only_if_asked_and_with_a_wait_of_their_own(bed, puppet):
    service = puppet().train("write('a/file')", "write('b/file')")
    assert service.news("open('a/file').read()") == []
    bed.weir("host", "set", "reads", "yes")
    assert service.news("open('a/file').read()") == []
    service.train()
    (alert,) = service.alerts("open('a/file').read()", "open('b/file').read()")
    assert (alert["sid"], alert["path"]) == (READS, f"{service.home}/b/file")


def test_ports_and_peers(bed, puppet):
    net.connect(bed.host, "eth0", net.Host(bed.cleanup), "eth0")
    for address in ("10.0.0.1/8", "192.0.2.1/24", "fd00::1/64", "2001:db8::1/64"):
        bed.host.run(f"ip address add {address} dev eth0")
    service = puppet().train("connect('10.0.0.2', 80)", "listen('127.0.0.1', 81)")
    assert service.facts() == {
        "connects to TCP port 80 at a private address",
        "listens on TCP port 81 for this host only",
    }
    same = ["connect('10.0.0.3', 80)", "connect('fd00::2', 80)", "connect('::ffff:10.0.0.2', 80)"]
    assert service.news(*same, "listen('::1', 81)", "listen('0.0.0.0', 0, True)") == []
    for line, sid, address, words in [
        ("connect('192.0.2.2', 80)", CONNECTS, "192.0.2.2:80", "TCP port 80 at a public address"),
        ("connect('192.0.2.1', 80)", CONNECTS, "192.0.2.1:80", "TCP port 80 on this host"),
        ("connect('2001:db8::2', 9)", CONNECTS, "[2001:db8::2]:9", "port 9 at a public address"),
        ("connect('10.0.0.2', 80, True)", CONNECTS, "10.0.0.2:80", "UDP port 80 at a private"),
        ("listen('0.0.0.0', 81)", LISTENS, "0.0.0.0:81", "TCP port 81 for other hosts"),
        ("listen('::', 53, True)", LISTENS, "[::]:53", "UDP port 53 for other hosts"),
        ("listen('0.0.0.0', 0)", LISTENS, "0.0.0.0:", "any high TCP port"),
    ]:
        (alert,) = service.alerts(line)
        assert (alert["sid"], words in alert["fact"]) == (sid, True), alert
        assert alert["address"].startswith(address)


def test_many_high_ports_are_one_fact(puppet):
    service = puppet().train("[connect('127.0.0.1', 40000 + n) for n in range(100)]")
    assert len(service.facts()) == 9
    assert len(service.news("connect('127.0.0.1', 50000)", "connect('127.0.0.1', 22)")) == 1


def test_running_what_it_wrote(bed, puppet):
    service = puppet()
    (service.home / "bin").mkdir()
    shutil.copy("/bin/true", service.home / "bin/helper")
    (service.home / "bin/job").write_text("#!/bin/sh\n")
    (service.home / "bin/job").chmod(0o755)
    service.train("write('bin/notes')", "run('bin/helper')", "run('bin/job')")
    for name, source in (("helper", "/bin/true"), ("job", "bin/job")):
        swap = f"shutil.copy('{source}', 'bin/new')", f"os.rename('bin/new', 'bin/{name}')"
        (alert,) = service.alerts(*swap, f"run('bin/{name}')")
        assert (alert["sid"], alert["path"]) == (WRITTEN, f"{service.home}/bin/{name}")
    fd = service.do("os.memfd_create('x')")
    service.do(f"os.write({fd}, Path('/bin/true').read_bytes())")
    (alert,) = service.alerts(f"run('/proc/self/fd/{fd}', pass_fds=[{fd}])")
    assert (alert["sid"], alert["path"]) == (MEMFD, "/memfd:x")


def test_a_known_script_is_no_cover_for_a_new_interpreter(puppet):
    service = puppet()
    (service.home / "job").write_text(":")
    shutil.copy("/bin/dash", service.home / "sh")
    service.train("run('sh', 'job')")
    assert service.news("run('./sh', 'job')") == ["starts ~/sh"]


def test_a_scripts_path_is_the_kernels_too(bed, puppet):
    service = puppet(fact_repeat=0)
    for name in ("bin/job", "other/job", "other/odd", "other/deep/job"):
        (service.home / name).parent.mkdir(exist_ok=True)
        (service.home / name).write_text("#!/bin/sh\n")
        (service.home / name).chmod(0o755)
    ways = "run('bin/job')", "run('bash', './bin/job')", "run(sys.executable, 'bin/job')"
    service.train(*ways, "write('bin/notes')")
    assert service.news(*ways) == []

    (service.home / "bin/link").symlink_to("../other/deep")
    assert service.news("run('sh', 'bin/link/../job')") == ["starts ~/other/job"]
    (service.home / "bin/job").unlink()
    (service.home / "bin/job").symlink_to("../other/odd")
    assert service.news(*ways) == ["starts ~/other/odd"] * 3

    (service.home / "bin/job").unlink()
    (service.home / "bin/job").symlink_to("notes")
    assert service.news(ways[1]) == ["writes and runs ~/bin/notes"]
    fd = service.do("os.memfd_create('x')")
    *_, alert = service.alerts(f"run('sh', '/proc/self/fd/{fd}', pass_fds=[{fd}])")
    assert (alert["sid"], alert["path"]) == (MEMFD, "/memfd:x")


def test_a_new_folder_in_a_known_tree_covers_nothing_beside_it(puppet):
    """The kernel remembers the folders above one that it found known."""
    usual = "write('a/logs/1000/x')", "write('a/logs/1001/x')", "write('a/logs/b/c/d/x')"
    service = puppet().train(*usual)
    assert service.news(*usual, "write('a/logs/1002/x')", "write('a/logs/b/e/f/g/h/i/x')") == []
    assert service.news("write('a/x')", "write('a/keys/x')") == [
        "writes in ~/a",
        "writes in ~/a/keys",
    ]
    (service.home / "a/logs").rename(service.home / "a/moved")
    assert service.news("write('a/moved/1003/x')") == ["writes in ~/a/moved"]


def test_arguments_are_bounded_and_can_be_left_out(bed, puppet):
    service = puppet(fact_repeat=0).train()
    (long,) = service.alerts("run('true', 'x' * 100000)")
    assert long["arguments"] == "true " + "x" * 506 + "..."
    service.do(r"run('true', b'\x1b[2J\xff\n')", r"write(os.fsdecode(b'\x1b[2J\xff/a'))")
    assert "\x1b" not in bed.weir("host", "alerts")
    service.alerts()
    bed.weir("host", "set", "arguments", "no")
    (bare,) = service.alerts("run('true', 'secret')")
    assert "secret" not in str(bare) + bed.weir("host", "alerts", "--json")


def test_alerts_about_pairs_have_the_context_too_and_can_be_off(bed):
    bed.watch().train()
    bed.play("700", "701", "702", "703", "704")
    (alert,) = bed.alerts()
    assert alert["arguments"] == f"{bed.player} 700 701 702 703 704"
    assert f"[{os.getpid()}]" in alert["parents"]
    bed.settle(sequence_alerts=False).weir("reload")
    bed.play("710", "711", "712", "713", "714")
    assert len(bed.alerts()) == 1
