"""Seeded random filters, judged by weir and by the real kernel."""

import collections
import itertools
import random
import subprocess

import pytest
from seccomp_filters import constant, either, for_calls, random_filter, sum_as_errno
from seccomp_lab import (
    BITS,
    HARMLESS,
    PROBE,
    explain,
    holding,
    make_calls,
    passed,
    result_of,
    save,
    weir,
)

from lab import WEIR
from lab import cbpf as c
from lab.cbpf import Op

SEEDS = [1, 2, *(pytest.param(seed, marks=pytest.mark.full) for seed in range(3, 40))]


def check_calls(rng, rows, files, tally):
    chosen = [row for row in rows if row["syscall"] in HARMLESS and row["arch"] in BITS]
    tried = [row for row in chosen for _ in range(2 if row["verdict"] == "denied" else 8)]
    trials = [
        (BITS[row["arch"]], row["nr"], *(constant(rng) | constant(rng) << 32 for _ in range(6)))
        for row in tried
    ]
    for row, result in zip(tried, make_calls(trials, files), strict=True):
        tally[row["verdict"], passed(result)] += 1
        if row["verdict"] != "filtered":
            assert passed(result) == (row["verdict"] == "cached"), (row, result)
        if row["action"] in ("allow", "log"):
            assert passed(result), (row, result)
        elif row["action"] != "varies":
            assert result == result_of(row["action"]), row


@pytest.mark.parametrize("seed", SEEDS)
def test_verdicts_agree_with_the_kernel(seed, bitmaps, tmp_path):
    rng = random.Random(seed)
    tally = collections.Counter()
    for case in range(30):
        files = save(tmp_path, *(random_filter(rng) for _ in range(rng.choice([1, 1, 2, 3]))))
        # The sanitizers are slow to start.
        rows = explain("--arch", "all", *files, **({"program": WEIR} if case % 10 else {}))
        with holding(files) as child:
            bitmaps.check(child.pid, rows)
        check_calls(rng, rows, files, tally)
    kinds = [("cached", True), ("filtered", True), ("filtered", False), ("denied", False)]
    assert min(tally[kind] for kind in kinds) > 50, tally


@pytest.fixture
def numbers(tmp_path):
    rows = explain(*save(tmp_path, for_calls({})))
    return [row["nr"] for row in rows if row["syscall"] in HARMLESS]


def test_arithmetic_agrees_with_the_kernel(numbers, tmp_path):
    rng = random.Random(1)
    for _ in range(20):
        files = save(tmp_path, for_calls({nr: sum_as_errno(rng) for nr in numbers}))
        rows = [row for row in explain(*files, program=WEIR) if row["nr"] in numbers]
        results = make_calls([(64, nr) for nr in numbers], files)
        assert [result_of(row["action"]) for row in rows] == results


def test_a_stack_is_denied_only_if_no_arguments_pass(numbers, tmp_path):
    rng = random.Random(1)
    every = list(itertools.product([0, 1], repeat=3))
    for _ in range(20):
        stack = [
            for_calls({nr: either(rng, i) for nr in numbers}) for i in range(rng.randint(2, 3))
        ]
        files = save(tmp_path, *stack)
        results = iter(make_calls([(64, nr, *args) for nr in numbers for args in every], files))
        for row in (row for row in explain(*files, program=WEIR) if row["nr"] in numbers):
            seen = set(itertools.islice(results, len(every)))
            assert (row["verdict"] == "filtered") == any(map(passed, seen)), row
            if row["action"] in ("allow", "log"):
                assert all(map(passed, seen)), row
            elif row["action"] != "varies":
                assert seen == {result_of(row["action"])}, row


def damaged(rng):
    program = [Op(c.ST, 0), *random_filter(rng)[-rng.randrange(3, 12) :]]
    at = rng.randrange(len(program))
    change = rng.choice(
        [
            {"code": rng.randrange(0x110)},
            {"k": rng.choice([0, 2, 15, 16, 31, 32, 60, 64, len(program) - at - 1, 0xFFFFF000])},
            {rng.choice(["jt", "jf"]): max(0, len(program) - at - rng.randrange(1, 3))},
            {"code": rng.choice([c.LD_MEM, c.LDX_MEM, c.ST]), "k": rng.randrange(2)},
        ]
    )
    program[at] = program[at]._replace(**change)
    return program


@pytest.mark.parametrize("seed", SEEDS[:1] + SEEDS[2:])
def test_weir_refuses_the_filters_that_the_kernel_does(seed, tmp_path):
    rng = random.Random(seed)
    each_code = [[Op(c.ST, 4), Op(code, 4), *[Op(c.RET, c.ALLOW)] * 5] for code in range(0x101)]
    files = save(tmp_path, *each_code, *(damaged(rng) for _ in range(200)))
    answers = subprocess.check_output([PROBE, "accepts", *files], text=True).split()
    assert min(answers.count("yes"), answers.count("no")) > 100
    weir(
        "explain",
        "--listing",
        *(file for file, answer in zip(files, answers, strict=True) if answer == "yes"),
    )
    for file, answer in zip(files, answers, strict=True):
        if answer == "no":
            assert "instruction" in weir("explain", file, status=1, program=WEIR).stderr
