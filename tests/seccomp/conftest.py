import subprocess

import pytest

from lab import CORPUS, ROOT

pytest.register_assert_rewrite("seccomp_lab")


@pytest.fixture(scope="session")
def bitmaps(tmp_path_factory):
    from seccomp_lab import Bitmaps

    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([ROOT / "build/tests/seccomp-bitmap"], text=True, **pipes) as reader:
        yield Bitmaps(reader, tmp_path_factory.mktemp("bitmaps"))


@pytest.fixture(scope="session")
def docker_profile():
    if not CORPUS.exists():
        pytest.skip(f"there is no corpus at {CORPUS}")
    return CORPUS / "seccomp/docker-default.json"
