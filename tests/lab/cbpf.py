"""Classic BPF, enough to write seccomp filters."""

import struct
from pathlib import Path
from typing import NamedTuple

LD_IMM, LDX_IMM, ST, STX, LD_ABS, LD_MEM, LDX_MEM = 0x00, 0x01, 0x02, 0x03, 0x20, 0x60, 0x61
LD_LEN, LDX_LEN, TAX, TXA, RET, RET_A = 0x80, 0x81, 0x07, 0x87, 0x06, 0x16
ADD, SUB, MUL, DIV, OR, AND, LSH, RSH, NEG, MOD, XOR = range(0x04, 0xB4, 0x10)
JA, JEQ, JGT, JGE, JSET = range(0x05, 0x55, 0x10)
BY_X = 0x08

NR, ARCH, POINTER, ARGS = 0, 4, 8, 16
X86_64, I386 = 0xC000003E, 0x40000003

KILL_PROCESS, KILL_THREAD, TRAP, ERRNO = 0x80000000, 0, 0x30000, 0x50000
NOTIFY, TRACE, LOG, ALLOW = 0x7FC00000, 0x7FF00000, 0x7FFC0000, 0x7FFF0000


class Op(NamedTuple):
    code: int
    k: int = 0
    jt: int = 0
    jf: int = 0


def write(path: Path, program: list[Op]) -> Path:
    path.write_bytes(b"".join(struct.pack("HBBI", op.code, op.jt, op.jf, op.k) for op in program))
    return path


def for_call(nr: int, *body: Op) -> list[Op]:
    """A filter that runs the body for one call number, and allows all others."""
    return [Op(LD_ABS, NR), Op(JEQ, nr, 1), Op(RET, ALLOW), *body]
