"""Gives commands to a running job, and looks at the request in its state file."""

import json
import os
import struct
import subprocess

from support.build import BUILD
from support.processes import clean_environment, started

# Where src/base/state_layout.h has these, and their formats.
FIELDS = {
    "pid": (12, "i"),
    "sample_count": (40, "Q"),
    "host": (48, "256s"),
    "pid_scope": (1824, "Q"),
    "turn_end": (1832, "Q"),
    "serial": (1840, "Q"),
    "request_end": (1848, "Q"),
    "verb": (1856, "I"),
    "wait_ms": (1860, "I"),
    "limit": (1864, "128s"),
    "reply_serial": (1992, "Q"),
    "releasable_mib": (2208, "I"),
    "sleepable_mib": (2212, "I"),
}


def start_command(*words, **settings):
    return started(
        [BUILD / "vrampool", *words],
        env=clean_environment({"ASAN_OPTIONS": "detect_leaks=0", **settings}),
        stderr=subprocess.PIPE,
    )


def finish_command(process, status=0):
    """All that it has printed."""
    output, errors = process.communicate()
    assert process.returncode == status, output + errors
    assert status != 0 or not errors
    return output + errors


def command(*words, status=0, **settings):
    with start_command(*words, **settings) as process:
        return finish_command(process, status)


def json_command(*words, status=0):
    return json.loads(command(*words, "--json", status=status))


def give_commands(advice):
    assert advice.commands(), advice.text
    for words in advice.commands():
        command(*words)


class StateFile:
    def __init__(self, folder, pid):
        (self.path,) = folder.glob(f"{pid}-*.state")

    def __getitem__(self, name):
        offset, layout = FIELDS[name]
        with open(self.path, "rb") as file:
            data = os.pread(file.fileno(), struct.calcsize(layout), offset)
        return struct.unpack(layout, data)[0]

    def __setitem__(self, name, value):
        offset, layout = FIELDS[name]
        with open(self.path, "r+b") as file:
            os.pwrite(file.fileno(), struct.pack(layout, value), offset)

    def move_to_another_container(self):
        self["pid_scope"] ^= 4
