"""Random filters that the kernel accepts."""

from lab import cbpf as c
from lab.cbpf import Op

# read, write, exit_group and seccomp, without which the probe cannot work.
OWN_CALLS = [
    Op(c.LD_ABS, c.NR),
    *(Op(c.JEQ, nr, 3 - i, int(i == 3)) for i, nr in enumerate([0, 1, 231, 317])),
    Op(c.RET, c.ALLOW),
]
RETURNS = [
    *[c.ALLOW] * 12,
    *(c.ERRNO | code for code in (1, 2, 13, 600, 5000)),
    *(c.ALLOW | 1, c.LOG, c.TRACE, c.NOTIFY, c.TRAP, c.KILL_THREAD, c.KILL_PROCESS),
    *(0x7FFE0000, 0x60000, 0xFFFF0000),
]
NUMBERS = [0, 1, 2, 3, 20, 24, 31, 32, 39, 47, 64, 102, 104, 107, 110, 111, 186, 224, 300]


def constant(rng):
    return rng.choice([*NUMBERS, c.X86_64, c.I386, 0xFFFFFFFF, rng.getrandbits(32)])


def emulated(rng, following):
    """An instruction of the kinds that the kernel follows."""
    ways = [min(following - 1, int(rng.expovariate(0.3))) for _ in range(2)]
    jump = Op(rng.choice([c.JEQ, c.JGT, c.JGE, c.JSET]), constant(rng), *ways)
    load = Op(c.LD_ABS, rng.choice([c.NR, c.NR, c.NR, c.ARCH]))
    others = [load, Op(c.JA, ways[0]), Op(c.AND, constant(rng)), Op(c.RET, rng.choice(RETURNS))]
    return rng.choice([jump, jump, jump, jump, *others])


def opaque(rng, following):
    ways = [rng.randrange(min(following, 5)) for _ in range(2)]
    operation = rng.choice([c.ADD, c.SUB, c.MUL, c.DIV, c.OR, c.AND, c.XOR, c.LSH, c.RSH])
    return rng.choice(
        [
            Op(c.LD_ABS, rng.randrange(c.POINTER, 64, 4)),
            Op(c.LD_ABS, rng.choice([c.ARGS, c.ARGS + 8])),
            Op(operation, rng.randrange(1, 32)),
            Op(operation | c.BY_X),
            Op(rng.choice([c.JEQ, c.JGT, c.JGE, c.JSET]) | c.BY_X, 0, *ways),
            Op(rng.choice([c.LD_IMM, c.LDX_IMM]), constant(rng)),
            Op(rng.choice([c.ST, c.STX, c.LD_MEM, c.LDX_MEM]), rng.randrange(2)),
            Op(rng.choice([c.TAX, c.TAX, c.TXA, c.NEG, c.LD_LEN, c.LDX_LEN])),
        ]
    )


def random_filter(rng):
    share = rng.choice([0, 0.1, 0.3, 0.7])
    length = rng.randrange(4, 40)
    body = [
        (opaque if rng.random() < share else emulated)(rng, length - at) for at in range(length)
    ]
    # A as an errno shows whether weir computes as the kernel does. 0 would pass for success.
    end = [Op(c.AND, 0x7FE), Op(c.OR, c.ERRNO | 1), Op(c.RET_A)]
    if rng.random() >= share:
        end = [Op(c.RET, rng.choice(RETURNS)) for _ in end]
    start = [Op(c.ST, 0), Op(c.ST, 1)] if share > 0.2 else []
    if not start:
        body = [Op(c.TAX) if op.code in (c.LD_MEM, c.LDX_MEM) else op for op in body]
    return [*OWN_CALLS, *start, *body, *end]
