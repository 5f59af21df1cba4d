"""Built SSH connections, which Suricata 8 goes on reassembling once they are encrypted."""

import storms

from lab.packets import ACK, CLIENT, PSH, SERVER, Tcp

NEW_KEYS = bytes.fromhex("0000000c0a15") + bytes(10)


def shake_hands(flow):
    for message in (b"SSH-2.0-OpenSSH_9.2\r\n", NEW_KEYS):
        for side in (CLIENT, SERVER):
            flow.stream(side, message)
    return flow


def with_window(window):
    def send(flow, side, rng):
        usual, flow.windows[1 - side] = flow.windows[1 - side], window
        flow.send(1 - side, rng.randbytes(rng.choice([0, 36])), ACK | PSH)
        flow.windows[1 - side] = usual

    return send


def overlap(flow, side, rng):
    flow.segment(1 - side, rng.randbytes(30), seq=-rng.choice([30, 40, 2000]))


def transfer(rng, where):
    """The receiver says a little now and then, and is acknowledged with the sender's next data."""
    where["ports"] = where["ports"][CLIENT], 22
    seqs = [rng.choice([rng.getrandbits(32), 2**32 - rng.randint(1, 9000)]) for _ in range(2)]
    flow = shake_hands(Tcp(**where, seqs=seqs, timestamps=rng.random() < 0.5).open())
    side = rng.choice([SERVER, SERVER, CLIENT])
    trouble = [*storms.TCP_TROUBLE, *[with_window(777), with_window(888), overlap] * 8]
    for _ in range(600):
        if rng.random() < 0.02:
            rng.choice(trouble)(flow, rng.choice([side, side, 1 - side]), rng)
        flow.send(side, rng.randbytes(600))
        if rng.random() < 0.15:
            flow.send(1 - side, rng.randbytes(rng.choice([1, 36, 36, 100, 500])), ACK | PSH)
        if rng.random() < 0.4:
            flow.segment(1 - side)
    flow.close()
    return flow.packets
