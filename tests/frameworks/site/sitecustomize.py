"""Lets PyTorch's autograd threads finish before Python shuts down.

Such a thread takes the GIL to tidy up after backward() has returned. If it is
late, it aborts the process at exit, with or without vrampool.
"""

import atexit
import contextlib
import time
from pathlib import Path


def is_running(thread):
    with contextlib.suppress(OSError):
        name, _, rest = (thread / "stat").read_text().rpartition(") ")
        return "(pt_autograd" in name and not rest.startswith("S")
    return False


@atexit.register
def wait():
    # Reading a file drops the GIL, which wakes a thread that waits for it.
    while any(map(is_running, Path("/proc/self/task").iterdir())):
        time.sleep(0.001)
