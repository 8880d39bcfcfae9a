"""A job for the reports to describe: worker.py BUILD_FOLDER STEP...

It asks for one sample at each step, so that a slow machine gives the same logs.
"""

import ctypes
import os
import signal
import sys
import time
from pathlib import Path

MIB = 1 << 20


class Holder:
    def __init__(self, name):
        self.library = ctypes.CDLL(f"{sys.argv[1]}/tests/cli/lib{name}.so")
        self.library.holder_take.restype = ctypes.c_void_p

    def take(self, mib):
        return self.library.holder_take(ctypes.c_size_t(int(mib * MIB)))

    def give(self, block):
        self.library.holder_give(ctypes.c_void_p(block))


steady, leaky = Holder("steady"), Holder("leaky")


def wait_until(condition):
    while not condition():
        time.sleep(0.002)


def write_sample():
    time.sleep(0.002)  # A log's times are in milliseconds.
    assert ctypes.CDLL(None).vrampool_write_report() == 0


def train(leaked_mib):
    steady.take(512)
    for step in range(48):
        scratch = leaky.take(8)
        activations = steady.take(100 + step % 5 * 40)
        steady.give(activations)
        leaky.give(scratch)
        leaky.take(float(leaked_mib))
        write_sample()


def await_state(holder):
    folder = Path(os.environ["POOL_STATE_DIR"])
    (file,) = folder.glob(f"{os.getpid()}-*.state")
    name = f"lib{holder or 'steady'}.so".encode()
    wait_until(lambda: name in file.read_bytes())


def pause(_):
    print(os.getpid(), flush=True)
    sys.stdin.readline()


STEPS = {
    "hold": lambda mib: steady.take(float(mib)),
    "leak": lambda mib: leaky.take(float(mib)),
    "close": lambda number: os.close(int(number)),
    "touch": lambda mib: steady.give(steady.take(float(mib))),
    "train": train,
    "await_state": await_state,
    "pause": pause,
    "die": lambda name: os.kill(os.getpid(), getattr(signal, name)),
}

signal.alarm(600)  # Only to end a hang.
for step in sys.argv[2:]:
    name, _, value = step.partition("=")
    STEPS[name](value)
