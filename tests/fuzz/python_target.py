"""What the targets in Python share. It is imported first, and makes weir's modules importable."""

import os
import sys
import tempfile
import warnings
import zlib
from contextlib import contextmanager, suppress
from pathlib import Path
from unittest import mock

import atheris

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "build/python"))
TARGET = sys.argv.pop(1).removeprefix("--target=")
# The same name on every machine.
SCRATCH = Path("/proc/self/fd/200")


@contextmanager
def confined(refusal):
    """No file exists outside the scratch folder."""
    real_stat = os.stat

    def stat(path, **how):
        if not Path(os.path.abspath(path)).is_relative_to(SCRATCH):
            raise FileNotFoundError(2, "outside the scratch folder", path)
        return real_stat(path, **how)

    # The command shows these two as one line. Any other exception is a fault.
    with mock.patch("os.stat", stat), suppress(refusal, OSError):
        yield


def fuzz(target):
    warnings.simplefilter("ignore")
    os.dup2(os.open(tempfile.mkdtemp(prefix="weir-fuzz-"), os.O_RDONLY), int(SCRATCH.name))
    digests = os.open(os.environ.get("FUZZ_DIGESTS", os.devnull), os.O_WRONLY | os.O_CREAT)

    def run(data):
        os.write(digests, b"%08x\n" % zlib.crc32(data))
        target(data)

    atheris.Setup(sys.argv, run)
    atheris.Fuzz()
