"""The compose file, as Docker Compose reads it. That needs no Docker."""

import os

import yaml
from shipping import run

from lab import ROOT

FOLDER = ROOT / "dist/container"


def long_form(volume):
    """Compose 1 prints the short one."""
    if isinstance(volume, dict):
        return volume
    source, target, mode = volume.split(":")
    return {"source": source, "target": target, "read_only": mode == "ro"}


def service(file=FOLDER / "compose.yaml", **variables):
    variables |= {"PATH": os.environ["PATH"], "DOCKER_HOST": f"unix://{os.devnull}"}
    text = run("unshare", "--net", "docker-compose", "-f", file, "config", env=variables)
    (found,) = yaml.safe_load(text)["services"].values()
    return found | {"volumes": [long_form(volume) for volume in found["volumes"]]}
