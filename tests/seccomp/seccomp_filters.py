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
OPERATIONS = [c.ADD, c.SUB, c.MUL, c.DIV, c.OR, c.AND, c.XOR, c.LSH, c.RSH]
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
    operation = rng.choice(OPERATIONS)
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


def section(rng):
    """A few instructions that end in a return on every path."""
    share = rng.choice([0, 0, 0.2, 0.7])
    length = rng.randrange(9)
    body = [
        (opaque if rng.random() < share else emulated)(rng, length - at) for at in range(length)
    ]
    if any(op.code in (c.LD_MEM, c.LDX_MEM) for op in body):
        body = [Op(c.ST, 0), Op(c.STX, 1), *body]
    if rng.random() < share:
        # A as an errno shows whether weir computes as the kernel does. 0 would pass for success.
        return [*body, Op(c.AND, 0x7FE), Op(c.OR, c.ERRNO | 1), Op(c.RET_A)]
    return [*body, Op(c.RET, rng.choice(RETURNS))]


def random_filter(rng):
    """Deals the calls out to sections by bits of their numbers, so that many paths are taken."""
    program = list(OWN_CALLS)
    for _ in range(rng.randrange(2, 20)):
        mask = sum(1 << bit for bit in rng.sample(range(8), 3))
        body = section(rng)
        choice = Op(c.JEQ, rng.getrandbits(8) & mask, 0, len(body))
        program += [Op(c.LD_ABS, c.NR), Op(c.AND, mask), choice, *body]
    return program + section(rng)


def for_calls(bodies):
    """A filter with a body for each of some call numbers, which allows all others."""
    tests = ([Op(c.JEQ, nr, 0, len(body)), *body] for nr, body in bodies.items())
    return [Op(c.LD_ABS, c.NR), *(op for test in tests for op in test), Op(c.RET, c.ALLOW)]


def sum_as_errno(rng):
    body = [Op(c.LDX_IMM, rng.getrandbits(32))]
    for _ in range(4):
        operation = rng.choice(OPERATIONS)
        body += [
            rng.choice([Op(operation, rng.randrange(1, 32)), Op(operation | c.BY_X), Op(c.NEG)])
        ]
    return [*body, Op(c.MUL, 0x9E3779B1), Op(c.RSH, 22), Op(c.ADD, c.ERRNO | 1), Op(c.RET_A)]


def either(rng, index):
    """Returns one of two values, as an argument is 0 or not."""
    values = [c.ALLOW, c.ALLOW, c.LOG, c.ERRNO | 1, c.ERRNO | 2, c.TRAP, 0x7FFE0000]
    test = [Op(c.LD_ABS, c.ARGS + 8 * index), Op(c.JEQ, 0, 1)]
    return [*test, *(Op(c.RET, rng.choice(values)) for _ in range(2))]
