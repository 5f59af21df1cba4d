"""Saves the pinned ban maps as JSON, and makes them again."""

import ctypes
import json
import os
import struct
import subprocess
import time
import zlib
from contextlib import suppress

from lab.net import bpf

MAP_CREATE, MAP_LOOKUP, MAP_UPDATE, MAP_NEXT_KEY, OBJ_PIN, OBJ_GET = 0, 1, 2, 4, 6, 7
MAPS = {
    "state": "weir_ban_state",
    "bans": "weir_bans",
    "scopes": "weir_ban_scopes",
    "allow": "weir_ban_allow",
    "drops": "weir_ban_drops",
}
TYPES = {"hash": 1, "array": 2, "percpu_array": 6, "lpm_trie": 11}
DEFINITION = ("bytes_key", "bytes_value", "max_entries", "flags")
# A map that has a value for each CPU reads and writes them all.
MAX_CPUS = 8192
BOOTED_OFFSET = 24


def buffer(data, spare=0):
    return ctypes.create_string_buffer(data, len(data) + 1 + spare)


def call(command, fd, key, value):
    key_address = 0 if key is None else ctypes.addressof(key)
    bpf(command, "IQQ", fd, key_address, ctypes.addressof(value))


def entries(pin, shown):
    path, found, key = buffer(bytes(pin)), {}, None
    fd, _ = bpf(OBJ_GET, "Q", ctypes.addressof(path))
    with suppress(FileNotFoundError):
        while True:
            last, key = key, ctypes.create_string_buffer(shown["bytes_key"])
            call(MAP_NEXT_KEY, fd, last, key)
            value = buffer(bytes(shown["bytes_value"]), 8 * MAX_CPUS)
            call(MAP_LOOKUP, fd, key, value)
            data = value.raw[: shown["bytes_value"]]
            if shown["type"] == "percpu_array":
                data = struct.pack("Q", sum(struct.unpack_from(f"{MAX_CPUS}Q", value)))
            found[key.raw.hex()] = zlib.compress(data, 9).hex()
    os.close(fd)
    return found


def save(folder):
    saved = {}
    for name in MAPS:
        command = ["bpftool", "-j", "map", "show", "pinned", folder / name]
        shown = json.loads(subprocess.check_output(command))
        saved[name] = {field: shown[field] for field in ("type", *DEFINITION)}
        saved[name]["entries"] = entries(folder / name, shown)
    return saved


def restore(folder, saved, program):
    """As if the release had pinned them since this machine's boot."""
    folder.mkdir(parents=True)
    command = ["bpftool", "prog", "loadall", program, folder]
    for name, one in saved.items():
        fd, _ = bpf(MAP_CREATE, "5I", TYPES[one["type"]], *(one[field] for field in DEFINITION))
        for key, packed in one["entries"].items():
            value = buffer(zlib.decompress(bytes.fromhex(packed)), 8 * MAX_CPUS)
            if name == "state":
                booted = time.time_ns() - time.clock_gettime_ns(time.CLOCK_BOOTTIME)
                struct.pack_into("q", value, BOOTED_OFFSET, booted)
            call(MAP_UPDATE, fd, buffer(bytes.fromhex(key)), value)
        path = buffer(bytes(folder / name))
        bpf(OBJ_PIN, "QI", ctypes.addressof(path), fd)
        os.close(fd)
        command += ["map", "name", MAPS[name], "pinned", folder / name]
    subprocess.run(command, check=True)
    for hook in ("xdp", "tc"):
        (folder / f"weir_ban_{hook}").rename(folder / hook)
