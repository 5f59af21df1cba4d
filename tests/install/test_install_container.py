"""The image, built on a base that mmdebstrap made, and run by runc as the compose file says."""

import json
import os
import shutil
import subprocess
import uuid
from contextlib import ExitStack

import pytest
from compose import FOLDER, service
from mirror import bootstrap, run_apart
from shipping import attachments, run, wait_until_dropped, wait_until_reached
from test_install_debian import replayer

from lab import ROOT, net
from lab.net import CLIENT

pytestmark = pytest.mark.full

FOR_JAILS = ["SETUID", "SETGID", "CHOWN", "KILL"]


def buildah(folder, *words):
    storage = [
        "--root",
        folder / "storage",
        "--runroot",
        folder / "runroot",
        "--storage-driver=vfs",
    ]
    with ExitStack() as cleanup:
        return run_apart(cleanup, "buildah", *storage, *words)


def make_base(folder):
    with ExitStack() as cleanup:
        bootstrap(cleanup, folder / "base")
    (folder / "Containerfile").write_text("FROM scratch\nCOPY . /\n")
    buildah(folder, "build", "-t", "base", "-f", folder / "Containerfile", folder / "base")


def build_image(folder, *options):
    options += ("--isolation=chroot", "--pull-never", "--build-arg=BASE=localhost/base")
    options += (f"--output=type=local,dest={folder}/rootfs",)
    build = service()["build"]
    file = f"{build['context']}/{build['dockerfile']}"
    buildah(folder, "build", *options, "-t", "weir", "-f", file, build["context"])
    (folder / "image.json").write_text(buildah(folder, "inspect", "--type=image", "weir"))


@pytest.fixture(scope="module")
def rootfs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("image")
    make_base(folder)
    build_image(folder)
    return (folder / "rootfs").resolve()


class Container:
    """The host is a network namespace of the test's, with a BPF file system of its own.

    runc needs the folder to end the container, so a test names tmp_path before cleanup.
    """

    def __init__(self, host, rootfs, folder):
        self.host, self.rootfs, self.folder = host, rootfs, folder
        self.service = service()
        self.runc = ["runc", "--root", str(folder / "runc")]
        self.name = f"weir-test-{uuid.uuid4().hex}"
        self.settings = folder / "weir.yaml"
        self.settings.write_text((FOLDER / "weir.yaml").read_text())
        (folder / "bpf").mkdir()
        run("mount", "-t", "bpf", "none", folder / "bpf")
        host.cleanup.callback(run, "umount", folder / "bpf")
        host.cleanup.callback(run, *self.runc, "delete", "--force", self.name)

    def ask(self, *words):
        """With the host's network, `runc exec` stays in the network namespace of its caller."""
        with self.host.inside():
            return subprocess.run([*self.runc, *words], capture_output=True, text=True, check=False)

    def _mount(self, volume):
        name, place = volume["source"], volume["target"]
        options = ["ro"] if volume.get("read_only") else []
        own = {"/sys/fs/bpf": self.folder / "bpf", str(FOLDER / "weir.yaml"): self.settings}
        source = own[name] if "/" in name else self.folder / name
        # A new volume starts with what the image has there.
        if not source.exists():
            (self.rootfs / place[1:]).mkdir(exist_ok=True)
            run("cp", "-a", self.rootfs / place[1:], source)
        return {"destination": place, "source": str(source), "options": ["bind", *options]}

    def start(self, more_capabilities=()):
        image = json.loads((self.rootfs.parent / "image.json").read_text())["OCIv1"]["config"]
        assert (self.service["cap_drop"], self.service["network_mode"]) == (["ALL"], "host")
        capabilities = [*self.service["cap_add"], *more_capabilities]
        (self.folder / "config.json").unlink(missing_ok=True)
        run("runc", "spec", cwd=self.folder)
        spec = json.loads((self.folder / "config.json").read_text())
        names = [f"CAP_{name}" for name in capabilities]
        spec["process"] |= {
            "terminal": False,
            "args": image["Entrypoint"] + self.service["command"],
            "noNewPrivileges": "no-new-privileges:true" in self.service["security_opt"],
            "capabilities": dict.fromkeys(("bounding", "effective", "permitted"), names),
        }
        spec["process"]["env"].append("container=oci")
        spec["root"] = {"path": str(self.rootfs)}
        spec["mounts"] += map(self._mount, self.service["volumes"])
        shutil.copy(ROOT / "rules/weir.rules", self.folder / "rules/rules/suricata.rules")
        spec["linux"]["namespaces"].remove({"type": "network"})
        (self.folder / "config.json").write_text(json.dumps(spec))
        log = self.folder / "console"
        with self.host.inside(), log.open("w") as console:
            command = [*self.runc, "run", "--bundle", self.folder, self.name]
            self.process = subprocess.Popen(command, stdout=console, stderr=console)
        net.wait_for(
            "Suricata",
            lambda: "Engine started" in log.read_text() or self.process.poll() is not None,
        )
        assert self.process.poll() is None, log.read_text()

    def stop(self):
        self.ask("kill", self.name, "TERM")
        assert self.process.wait(60) == os.EX_OK

    def weir(self, command):
        done = self.ask("exec", self.name, "weir", *command.split())
        assert not done.returncode or command.startswith(("doctor", "status")), done.stderr
        return done.stdout

    def json(self, command):
        return [json.loads(line) for line in self.weir(f"{command} --json").splitlines()]

    def status(self, part):
        return next((found for found in self.json("status") if found["part"] == part), {})

    def broken(self):
        return [found["text"] for found in self.json("doctor") if found["level"] == "broken"]


def test_the_offload_is_on_and_a_ban_holds(rootfs, tmp_path, cleanup):
    pair = net.Pair(cleanup)
    pair.server.run("ip route replace default dev eth0")
    container = Container(pair.server, rootfs, tmp_path)
    container.start()
    replayer(pair, tmp_path)()
    eve = tmp_path / "logs/eve.json"
    net.wait_for("the alerts", lambda: eve.read_text().count("WEIR test marker") == 3)
    assert container.status("offload")["counters"]["skipped_packets"] > 0
    assert container.broken() == []

    container.weir(f"ban add {CLIENT}")
    assert attachments(pair.server)
    wait_until_dropped(pair)
    container.stop()
    assert attachments(pair.server)
    wait_until_dropped(pair)

    container.start()
    container.weir(f"ban del {CLIENT}")
    wait_until_reached(pair)


def test_jails_need_the_capabilities_that_the_doctor_names(rootfs, tmp_path, cleanup):
    pair = net.Pair(cleanup)
    pair.server.run("ip route replace default dev eth0")
    container = Container(pair.server, rootfs, tmp_path)
    jail = "  jails: {own: {weirlog: yes, maxretry: 1, filter: {failregex: ^bad<ADDR>}}}\n"
    container.settings.write_text(container.settings.read_text() + jail)
    container.start()
    assert any(", ".join(FOR_JAILS) in text for text in container.broken())
    container.stop()

    container.start(FOR_JAILS)
    send = ["exec", container.name, "weir", "log", "send", f"bad{CLIENT}"]
    net.wait_for("the jail", lambda: not container.ask(*send).returncode)
    net.wait_for("the ban", lambda: container.json("ban list"))
    wait_until_dropped(pair)
