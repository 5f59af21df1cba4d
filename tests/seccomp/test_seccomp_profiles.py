"""OCI and Docker profiles: what they mean, against the kernel and the real runc."""

import errno
import json
import random

import pytest
from seccomp_lab import (
    BITS,
    GETPPID,
    HARMLESS,
    KILLED,
    PROBE,
    WEIR,
    by_name,
    explain,
    holding,
    make_calls,
    named,
    passed,
    weir,
)
from seccomp_runc import bundle, container

EPERM, ENOSYS = str(-errno.EPERM), str(-errno.ENOSYS)
TOP = 2**64 - 1


def deny(*names, **more):
    return {"names": names, "action": "SCMP_ACT_ERRNO", **more}


def arg(index, op, value, **more):
    return {"index": index, "op": f"SCMP_CMP_{op}", "value": value, **more}


@pytest.fixture
def profile(tmp_path):
    def write(*rules, **more):
        path = tmp_path / "profile.json"
        path.write_text(json.dumps({"defaultAction": "SCMP_ACT_ALLOW", "syscalls": rules, **more}))
        return path

    return write


def under(path):
    return [WEIR, "seccomp", "run", path, "--"]


def test_dockers_profile_agrees_with_the_kernels_bitmap(docker_profile, bitmaps):
    rows = explain("--arch", "all", docker_profile)
    with holding(under=under(docker_profile)) as child:
        bitmaps.check(child.pid, rows)
    own = by_name(docker_profile)
    assert named(own, "filtered") == {"socket", "personality", "clone"}
    assert own["clone"]["code"].startswith("ld args[0]")
    assert (own["mount"]["action"], own["clone3"]["action"]) == ("errno EPERM", "errno ENOSYS")
    assert {row["verdict"] for row in rows if row["arch"] == "x32"} == {"filtered", "denied"}


def test_dockers_profile_agrees_with_real_calls(docker_profile):
    rng = random.Random(1)
    cached = [
        row
        for row in explain("--arch", "all", docker_profile)
        if row["syscall"] in HARMLESS and row["arch"] in BITS
    ]
    assert [row["verdict"] for row in cached] == ["cached"] * 2 * len(HARMLESS)
    trials = [
        (BITS[row["arch"]], row["nr"], *(rng.getrandbits(64) for _ in range(6)))
        for row in cached * 100
    ]
    assert all(map(passed, make_calls(trials, under=under(docker_profile))))

    # Each of these does nothing, or fails on its arguments, if it is let through.
    idle = {
        "unshare": [0],
        "setns": [TOP],
        "clone3": [0, 0],
        "get_mempolicy": [],
        "kcmp": [0, 0, 99],
        "personality": [0xFFFFFFFF],
        "socket": [1, 0xFFFF],
    }
    rows = by_name(docker_profile)
    trials = [(64, rows[name]["nr"], *args) for name, args in idle.items()]
    trials += [(64, rows["personality"]["nr"], 0x40000), (64, rows["socket"]["nr"], 40, 0xFFFF)]
    free = make_calls(trials)
    assert not {EPERM} & set(free)
    assert make_calls(trials, under=under(docker_profile)) == [
        EPERM,
        EPERM,
        ENOSYS,
        EPERM,
        EPERM,
        *free[5:7],
        EPERM,
        EPERM,
    ]


def test_dockers_conditions(docker_profile):
    usual = named(by_name(docker_profile), "cached")

    def change(*options):
        return named(by_name(docker_profile, *options), "cached") ^ usual

    assert change("--cap-add", "sys_boot,CAP_BPF") == {"reboot", "bpf"}
    assert change("--cap-add", "SYS_ADMIN") >= {"clone", "clone3", "mount"}
    assert change("--cap-drop", "SYS_CHROOT") == {"chroot"}
    assert change("--cap-add", "SYS_BOOT", "--cap-drop", "ALL") == {"reboot", "chroot"}
    assert change("--cap-add", "ALL") - change("--cap-add", "ALL", "--cap-drop", "SYS_BOOT") == {
        "reboot"
    }
    assert change("--kernel", "4.7") - {"uprobe", "uretprobe"} == {
        "ptrace",
        "process_vm_readv",
        "process_vm_writev",
    }
    arm = by_name(docker_profile, "--arch", "arm")
    assert (arm["read"]["verdict"], arm["mount"]["verdict"]) == ("cached", "denied")
    assert (arm["set_tls"]["action"], arm["set_tls"]["reason"]) == (
        "allow",
        "its number is outside the bitmap",
    )
    assert by_name(docker_profile, "--arch", "arm64")["read"]["nr"] == 63


def agree_with_runc(folder, oci, ours):
    def essence(rows):
        return [(row["arch"], row["syscall"], row["verdict"], row["action"]) for row in rows]

    with container(bundle(folder, oci, [PROBE, "hold"])) as (runc, pid):
        assert runc.stdout.readline() == b"\n"
        theirs = explain("--arch", "all", "--pid", pid)
    assert essence(explain("--arch", "all", ours)) == essence(theirs)


def test_dockers_profile_agrees_with_runc(docker_profile, tmp_path):
    oci = json.loads(docker_profile.read_text())
    oci["architectures"] = ["SCMP_ARCH_X86_64", *oci.pop("archMap")[0]["subArchitectures"]]
    kept = [None, {"minKernel": "4.8"}, {"caps": ["CAP_SYS_CHROOT"]}]
    oci["syscalls"] = [
        rule
        for rule in oci["syscalls"]
        if rule.get("includes") in kept or "amd64" in rule["includes"].get("arches", [])
    ]
    agree_with_runc(tmp_path, oci, docker_profile)


@pytest.mark.parametrize(
    "seed", [1, 2, *(pytest.param(seed, marks=pytest.mark.full) for seed in range(3, 60))]
)
def test_random_profiles_agree_with_runc(seed, profile, tmp_path):
    rng = random.Random(seed)
    names = [row["syscall"] for row in explain(profile()) if row["nr"] < 445]
    # Neither runc nor the probe makes these.
    spare = [
        name
        for name in names
        if name.startswith(("mq_", "io_", "sem", "msg", "timer", "fs", "inotify", "send"))
        and "fst" not in name
    ]
    rng.shuffle(spare)
    default = rng.choice(["ERRNO", "KILL_PROCESS", "TRAP", "ALLOW"])
    rules = [{"names": [name for name in names if name not in spare], "action": "SCMP_ACT_ALLOW"}]
    for name in spare[: rng.randrange(20, 40)]:
        args = [
            arg(rng.randrange(3), rng.choice(["EQ", "MASKED_EQ"]), rng.randrange(1, 99))
            for _ in range(rng.randrange(3))
        ]
        action = rng.choice(["ALLOW", "ERRNO", "LOG", "TRACE", "KILL", "TRAP"])
        rules.append(
            {
                "names": [name],
                "action": f"SCMP_ACT_{action}",
                "args": args if "send" not in name else [],
                "errnoRet": rng.choice([None, 13, 38]),
            }
        )
    arches = ["SCMP_ARCH_X86_64", *rng.sample(["SCMP_ARCH_X86", "SCMP_ARCH_X32"], rng.randrange(3))]
    oci = {
        "defaultAction": f"SCMP_ACT_{default}",
        "defaultErrnoRet": rng.choice([None, 95]),
        "architectures": arches,
        "syscalls": rules,
    }
    agree_with_runc(tmp_path, oci, tmp_path / "config.json")


def test_includes_need_all_and_excludes_any(profile):
    held, other = "CAP_KILL", "CAP_SYS_TIME"
    path = profile(
        deny(
            "mount",
            includes={
                "caps": [held, "CAP_CHOWN"],
                "arches": ["arm64", "amd64"],
                "minKernel": "6.1",
            },
        ),
        deny("swapon", includes={"caps": [held, other]}),
        deny("swapoff", includes={"caps": [held], "arches": ["x86"]}),
        deny("acct", includes={"minKernel": "6.10"}),
        deny("reboot", excludes={"caps": [other, held]}),
        deny("chroot", excludes={"caps": [other], "arches": ["amd64"]}),
        deny("syslog", excludes={"minKernel": "6.9"}),
        deny("bpf", excludes={"caps": [other], "arches": ["arm64"], "minKernel": "7.0"}),
        {"name": "kcmp", "action": "SCMP_ACT_KILL", "includes": {}, "excludes": None},
    )
    assert named(by_name(path, "--kernel", "6.9.1"), "denied") == {"mount", "bpf", "kcmp"}


@pytest.mark.parametrize(
    ("args", "refused", "allowed"),
    [
        ([arg(0, "EQ", 1), arg(1, "GT", 5)], [(1, 6)], [(1, 5), (2, 6)]),
        ([arg(0, "EQ", 1), arg(0, "EQ", 2), arg(1, "EQ", 3)], [(1, 0), (2, 0), (0, 3)], [(3, 1)]),
        ([arg(5, "MASKED_EQ", TOP - 15, valueTwo=2**63)], [(0, 0, 0, 0, 0, 2**63 + 9)], [(0,)]),
        ([arg(0, "NE", TOP)], [(TOP - 1,), (2**32 - 1,)], [(TOP,)]),
        (
            [arg(0, "LE", 7), arg(1, "LT", 7), arg(2, "GE", 7)],
            [(7, 6, 7)],
            [(8, 6, 7), (7, 7, 7), (7, 6, 6)],
        ),
    ],
)
def test_conditions_on_arguments(profile, args, refused, allowed):
    path = profile(deny("getppid", args=args), defaultErrnoRet=13)
    results = make_calls(
        [(64, GETPPID, *values) for values in refused + allowed], under=under(path)
    )
    assert results[: len(refused)] == [EPERM] * len(refused)
    assert all(map(passed, results[len(refused) :]))


def test_an_architecture_that_is_not_listed_is_killed(profile):
    assert named(by_name(profile(), "--arch", "x86"), "cached") == set()
    assert make_calls([(32, 20)], under=under(profile())) == [KILLED]
    assert passed(*make_calls([(32, 20)], under=under(profile(architectures=["SCMP_ARCH_X86"]))))


def test_a_profile_as_people_save_it(profile):
    path = profile(deny("mount", comment='a "18446744073709551615" \\'))
    clean, text = explain(path), json.dumps(json.loads(path.read_text()), indent="\t")
    path.write_text("\ufeff\n" + text.replace("defaultAction", "DefaultAction"), newline="\r\n")
    path.chmod(0o755)
    assert explain(path) == clean == explain("-", input=text) == explain("/dev/stdin", input=text)


def test_what_is_ignored_is_named(profile):
    said = weir("explain", profile(deny("mount", "mont\x1b[2J", arg=[]))).stderr
    assert "unknown keys: arg\n" in said
    assert "does not know: mont?[2J\n" in said


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ({"defaultAction": None}, "defaultAction: missing"),
        ({"defaultAction": "ALLOW"}, 'defaultAction: "ALLOW" is unknown'),
        ({"defaultAction": "SCMP_ACT_NOTIFY"}, "defaultAction: runc does not take"),
        ({"syscalls": {}}, "syscalls: must be a list"),
        ({"syscalls": [deny("read"), deny(1)]}, "syscalls[1].names: item 0 must be a string"),
        ({"syscalls": [deny("")]}, "syscalls[0].names: a name is empty"),
        ({"syscalls": [deny("read", name="write")]}, "syscalls[0].name: give either"),
        (
            {"syscalls": [deny("read", errnoRet=-1)]},
            "errnoRet: must be a whole number from 0 to 4094",
        ),
        (
            {"syscalls": [deny("read", args=[arg(6, "EQ", 0)])]},
            "syscalls[0].args[0].index: must be",
        ),
        (
            {"syscalls": [deny("read", args=[arg(0, "IS", 0)])]},
            'args[0].op: "SCMP_CMP_IS" is unknown',
        ),
        ({"syscalls": [deny("read", args=[arg(0, "EQ", "5")])]}, "args[0].value: must be a whole"),
        ({"syscalls": [deny("read", args=[arg(0, "EQ", TOP + 1)])]}, "too big integer"),
        ({"syscalls": [deny("read", includes={"minKernel": "new"})]}, 'includes.minKernel: "new"'),
        (
            {"syscalls": [deny("read", args=[arg(0, "EQ", 1)], errnoRet=code) for code in (1, 2)]},
            "syscalls[1]: the rule for read contradicts",
        ),
        ({"syscalls": [deny(*["read"] * 9000)]}, "past the limit of 8192 rules"),
        ({"architectures": ["SCMP_ARCH_Z80"]}, 'does not know "SCMP_ARCH_Z80"'),
        ({"architectures": ["SCMP_ARCH_S390X"]}, "byte order differs"),
        ({"architectures": ["SCMP_ARCH_X86"], "archMap": [{}]}, "archMap: give either"),
        ({"flags": ["FAST"]}, 'flags: "FAST" is unknown'),
    ],
)
def test_a_malformed_profile(profile, content, message):
    path = profile(**content)
    done = weir("explain", path, status=1)
    assert done.stderr.startswith(f"weir: {path}: ")
    assert message in done.stderr
    assert not done.stdout


def test_a_profile_that_libseccomp_cannot_finish(profile):
    rng = random.Random(1)
    rules = [
        deny("ioctl", args=[arg(i, "EQ", rng.getrandbits(64)) for i in range(4)])
        for _ in range(512)
    ]
    path = profile(*rules, architectures=["SCMP_ARCH_X86", "SCMP_ARCH_X32"])
    said = weir("explain", path, status=1).stderr
    # A machine on which it does finish finds the filter too long.
    assert "libseccomp did not finish" in said or "the kernel takes 1 to 4096" in said
