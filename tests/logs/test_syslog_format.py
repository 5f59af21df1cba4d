"""Syslog's headers and framing, on a stream that arrives in pieces."""

import random
import subprocess

import pytest

from lab import ROOT

TEXT = "Failed password for root from 192.0.2.7"
FORMS = {
    f"<38>Dec  5 10:00:00 sshd[12]: {TEXT}": ("", "sshd", "12", TEXT),
    f"<38>Dec 25 10:00:00 gate sshd[12]: {TEXT}": ("gate", "sshd", "12", TEXT),
    f"<38>Dec 5 10:00:00 gate sshd[12] {TEXT}": ("gate", "sshd", "12", TEXT),
    f"<190>Dec 25 10:00:00 gate nginx: {TEXT}": ("gate", "nginx", "", TEXT),
    f"<4>2025-12-25T10:00:00.5+01:00 gate postfix/smtpd[1]: {TEXT}": (
        "gate",
        "postfix/smtpd",
        "1",
        TEXT,
    ),
    f"<38>Dec 25 10:00:00 2001:db8::1 sshd[12]: {TEXT}": ("2001:db8::1", "sshd", "12", TEXT),
    f"<38>Dec 25 10:00:00 app: sshd[12]: {TEXT}": ("", "app", "", f"sshd[12]: {TEXT}"),
    f"<38>sshd[12]: {TEXT}": ("", "sshd", "12", TEXT),
    f"<38>Dec 25 10:00:00 {TEXT}": ("", "", "", TEXT),
    TEXT: ("", "", "", TEXT),
    "<38>1 failure": ("", "", "", "1 failure"),
    f"<38>1 2025-12-25T10:00:00Z gate sshd 12 - - {TEXT}": ("gate", "sshd", "12", TEXT),
    f"<38>1 2025-12-25T10:00:00Z gate sshd 12 - -  {TEXT}": ("gate", "sshd", "12", TEXT),
    f"<38>1 - - sshd - ID7 - \ufeff{TEXT}": ("", "sshd", "", TEXT),
    rf'<38>1 - gate sshd 1 - [a b="c\] \"d] e\\"][f] [{TEXT}]': ("gate", "sshd", "1", f"[{TEXT}]"),
    "<38>1 - gate sshd 12 - -": ("gate", "sshd", "12", ""),
}


def parse(stream, seed=0):
    command = [ROOT / "build/tests/logs/syslog_format", str(seed)]
    lines = subprocess.check_output(command, input=stream).decode().splitlines()
    return [
        tuple(bytes.fromhex(part).decode("latin-1") for part in line.split(","))
        if "," in line
        else line
        for line in lines
    ]


def counted(message):
    return b"%d %s" % (len(message), message)


def test_each_form_of_header():
    assert parse("\n".join(FORMS).encode()) == list(FORMS.values())


@pytest.mark.parametrize("seed", range(3))
def test_framings_mix_and_only_what_is_too_long_is_refused(seed):
    rng = random.Random(seed)
    forms = {form: parts for form, parts in FORMS.items() if form.startswith("<")}
    forms["<38>a: " + "x" * 70_000] = "too long"
    chosen = rng.choices(list(forms), k=300)
    framings = [counted, lambda text: text + b"\n", lambda text: text + b"\0"]
    stream = b"".join(rng.choice(framings)(form.encode()) for form in chosen)
    assert parse(stream, seed) == [forms[form] for form in chosen]


def test_a_counted_message_keeps_its_newline_and_one_cut_short_is_dropped():
    stream = counted(b"<38>a: b\n<38>sshd: c") + counted(f"<38>a: {TEXT}7".encode())[:-1]
    assert parse(stream) == [("", "a", "", "b\n<38>sshd: c")]


def test_damaged_messages_give_only_parts_of_themselves():
    rng = random.Random(1)
    messages = []
    for form in rng.choices(list(FORMS), k=5000):
        damaged = bytearray(form.encode()[: rng.randrange(1, 70)])
        for _ in range(rng.randrange(4)):
            damaged[rng.randrange(len(damaged))] = rng.choice(b'[]:" \\->\xff')
        messages.append(bytes(damaged))
    for message, parts in zip(messages, parse(b"\n".join(messages)), strict=True):
        text = message.decode("latin-1")
        assert all(part in text for part in parts)
        assert text.endswith(parts[-1])
