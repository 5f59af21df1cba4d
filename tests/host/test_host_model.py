"""The kernel's model, and replay, against a plain one."""

import random
import signal
import subprocess

import pytest
from host_reference import Profile, Task, random_words, tables

from lab import net
from lab.detector import ANOMALY, RETRAINING, STRANGE, USUAL

SEEDS = [1, 2, 3, *(pytest.param(seed, marks=pytest.mark.full) for seed in range(4, 40))]


def random_shape(chance, seed):
    if seed % 2:
        return {}
    return {"window": chance.randint(2, 8), "frame": chance.randint(4, 127)}


@pytest.mark.parametrize("seed", SEEDS)
def test_kernel_tables_equal_the_reference(bed, seed):
    chance = random.Random(seed)
    shape = random_shape(chance, seed) | {"wipe_lfc": 12 if seed % 3 else 128}
    alphabet = [f"{chance.choice(['', 'c'])}{chance.randrange(600, 1023)}" for _ in range(110)]
    alphabet = alphabet[: chance.choice([12, 40, 110])]
    runs = [random_words(chance, alphabet, 400) for _ in range(3)]
    reference = Profile(**shape)
    bed.watch(**shape, anomaly_limit=0)
    for words in runs:
        bed.play(*words)
        reference.play(words)
    assert tables(bed.profile()) == [reference.training, set()]

    bed.weir("host", "normalize", bed.player)
    reference.normalize()
    for words in (runs[0], random_words(chance, alphabet, 60) + runs[1], ["1000", *runs[2]]):
        bed.play(*words)
        reference.play(words)
        shown = bed.profile()
        assert tables(shown) == [reference.training, reference.testing]
        assert (shown["calls"], shown["anomalies"]) == (reference.calls, reference.anomalies)
    assert reference.anomalies


@pytest.mark.parametrize("seed", SEEDS)
def test_replay_equals_the_reference(bed, seed):
    chance = random.Random(seed)
    shape = random_shape(chance, seed)
    reference, scored = Profile(**shape), {}
    for name, count, calls in (("train", 6000, 14), ("test", 1500, 15)):
        lines = [(chance.randrange(9), chance.randrange(calls) * 30) for _ in range(count)]
        (bed.folder / name).write_text("".join(f"{pid} {call}\n" for pid, call in lines))
        scored = {}
        for pid, call in lines:
            reference.observe(scored.setdefault(pid, Task()), call)
        if name == "train":
            reference.normalize()
    bed.settle(**shape)
    files = ("--train", bed.folder / "train", "--test", bed.folder / "test")
    assert bed.host_json("replay", *files) == [
        {
            "pid": pid,
            "calls": sum(line[0] == pid for line in lines),
            "anomalies": task.anomalies,
            "max_lfc": task.max_lfc,
        }
        for pid, task in scored.items()
    ]


def test_replay_takes_files_as_saved_and_names_a_bad_line(bed):
    train = bed.folder / "train"
    train.write_bytes(b"\xef\xbb\xbf# pid call\r\n1\t5\r\n\r\n 1, 6 \r\n1 7")
    replay = ("host", "replay", "--json", "--train", train, "--test", "-")
    scores = bed.weir(*replay, stdin="2 5\n2 6\n2 6\n")
    assert scores == '{"pid":2,"calls":3,"anomalies":1,"max_lfc":1}\n'
    for text in ("2", "2 5 6", "2 open", "2 -1", "2 5000", "2 " * 5000):
        done = bed.ask(*replay, stdin=f"2 5\n{text}\n")
        assert (done.returncode, done.stdout) == (1, "")
        assert "-:2: " in done.stderr


def test_profile_freezes_thaws_and_turns_normal_by_itself(bed):
    bed.watch()
    for _ in range(4):
        assert bed.play(*USUAL).returncode == 0
    assert bed.profile()["state"] == "training"
    bed.play(*USUAL)
    frozen = bed.profile()
    assert (frozen["state"], frozen["train_count"], frozen["last_mod_count"]) == ("frozen", 95, 76)
    assert frozen["normal_at"]
    assert "0 of 1 profiles can alert" in bed.weir("status")

    bed.play(*USUAL, "603")
    assert bed.profile()["state"] == "training"
    assert bed.alerts() == []

    # With the daemon held, only the kernel can make these steps, and so find the anomalies.
    bed.weir("host", "set", "normal-wait", "0")
    player = bed.spawn(bed.player, "w", "r", *USUAL * 60, *STRANGE[:5])
    player.stdout.readline()
    bed.daemon.send_signal(signal.SIGSTOP)
    player.communicate()
    bed.daemon.send_signal(signal.SIGCONT)
    assert [alert["lfc"] for alert in bed.alerts()] == ["6"]
    assert "1 of 1 profiles can alert" in bed.weir("status")


def test_strays_return_a_profile_to_training_but_an_attack_does_not(bed):
    bed.watch().train()
    bed.play(*(word for call in STRANGE[:20] for word in [call, *USUAL * 9]))
    (alert,) = bed.alerts()
    assert (alert["sid"], bed.profile()["state"]) == (ANOMALY, "normal")
    assert int(alert["anomalies"]) == bed.profile()["anomalies"] > 100

    stray = ["[", *USUAL, "600", "]"]
    bed.weir("host", "reset", bed.player)
    bed.train(*["[", *USUAL, "]"] * 12)
    bed.play(*stray * 30)
    assert bed.profile()["state"] == "normal"
    bed.play(*stray)
    assert bed.profile()["state"] != "normal"
    assert [(alert["sid"], alert["reason"]) for alert in bed.alerts()[1:]] == [
        (RETRAINING, "reset"),
        (RETRAINING, "anomaly-limit"),
    ]


def test_calls_past_the_last_id_are_recorded_and_told_apart(bed):
    many = [str(number) for number in range(600, 800)]
    bed.watch().train(*many, "c600", "5000")
    calls = {call["name"] for call in bed.profile()["syscalls"]}
    assert calls == {f"syscall_{number}" for number in many} | {
        "syscall_600/32",
        "out_of_range",
        "exit_group",
    }
    assert bed.counters()["crowded_profiles"] == 1
    bed.play(*many[:190], "900", *many[191:], "c600", "5000")
    assert bed.profile()["anomalies"] == 1


def test_32_bit_call_is_not_the_native_one_of_its_number(bed):
    bed.watch(alert_lfc=1).train(*USUAL, "24")
    bed.play(*USUAL, "c24")
    (alert,) = bed.alerts()
    assert alert["sequence"].endswith("syscall_602 getuid/32 exit_group")


def test_exec_changes_the_profile_and_clears_the_window(bed):
    other = bed.folder / "other"
    subprocess.run(["cp", bed.player, other], check=True)
    bed.watch().play("600", "x", other, "601")
    assert tables(bed.profile())[0] == {(59, 600, 1)}
    assert tables(bed.profile(other))[0] == {(231, 601, 1)}
    assert bed.profile()["started"] == [str(other)]


def test_a_flood_is_folded_and_lost_events_are_counted(bed):
    bed.watch().train()
    bed.play(*["[", *STRANGE[:5], "]"] * 50)
    alerts = bed.alerts()
    assert len(alerts) == 8
    assert sum(int(alert["processes"]) for alert in alerts) >= 51
    assert bed.counters()["lost_events"] == 0

    bed.weir("host", "set", "batch", "1")
    player = bed.spawn(bed.player, "w", "r", *STRANGE * 60)
    player.stdout.readline()
    bed.daemon.send_signal(signal.SIGSTOP)
    player.communicate()
    bed.daemon.send_signal(signal.SIGCONT)
    net.wait_for("the count", lambda: bed.counters()["lost_events"] > 1000)
    assert len(bed.alerts()) == 9
