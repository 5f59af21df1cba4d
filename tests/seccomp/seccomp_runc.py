"""A real runc container, with this machine's programs and no network."""

import json
import os
import subprocess
from contextlib import contextmanager
from pathlib import Path

from seccomp_lab import PATIENCE

from lab import ROOT
from lab.net import wait_for


def bundle(folder, profile, command, no_new_privileges=False):
    (folder / "rootfs").mkdir(parents=True)
    shown = [
        path for path in ("/usr", "/bin", "/lib", "/lib64", ROOT / "build") if Path(path).exists()
    ]
    config = {
        "ociVersion": "1.0.2",
        "root": {"path": "rootfs"},
        "process": {
            "args": list(map(str, command)),
            "cwd": "/",
            "env": ["PATH=/usr/bin"],
            "user": {"uid": 65534, "gid": 65534},
            "noNewPrivileges": no_new_privileges,
        },
        "mounts": [
            {"destination": "/proc", "type": "proc", "source": "proc"},
            {"destination": "/dev", "type": "tmpfs", "source": "tmpfs"},
            *(
                {"destination": str(path), "source": str(path), "options": ["bind", "ro"]}
                for path in shown
            ),
        ],
        "linux": {
            "namespaces": [{"type": name} for name in ("mount", "pid", "network", "ipc", "uts")],
            "seccomp": profile,
        },
    }
    (folder / "config.json").write_text(json.dumps(config))
    return folder


@contextmanager
def container(folder):
    """Yields runc, whose pipes are the command's, and the command's process id."""
    runc = ["runc", "--root", folder / "state"]
    name, pid_file = f"weir-test-{os.getpid()}", folder / "pid"
    command = [*runc, "run", "--no-new-keyring", "--bundle", folder, "--pid-file", pid_file, name]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        try:
            wait_for("runc", lambda: pid_file.exists() or process.poll() is not None, PATIENCE)
            yield process, int(pid_file.read_text())
        finally:
            subprocess.run([*runc, "delete", "--force", name], capture_output=True, check=False)
