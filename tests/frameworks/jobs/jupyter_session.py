"""Runs a cell in a real kernel, restarts it, runs another and ends it.

The first argument is `shutdown` or `sigterm`. It prints the kernels' statuses.
"""

import json
import sys

from jupyter_client import KernelManager

CELL = """
import ctypes
pointer = ctypes.c_void_p()
size = ctypes.c_size_t({mib} << 20)
assert ctypes.CDLL("libcudart.so.12").cudaMalloc(ctypes.byref(pointer), size) == 0
"""


def run_cell(mib):
    client = manager.client()
    client.start_channels()
    client.wait_for_ready()
    reply = client.execute_interactive(CELL.format(mib=mib))
    assert reply["content"]["status"] == "ok", reply
    client.stop_channels()
    return manager.provisioner.process


# The sockets are files in the working folder. A slow kernel is never killed.
manager = KernelManager(transport="ipc", ip="kernel", shutdown_wait_time=600)
manager.start_kernel()
first = run_cell(64)
manager.restart_kernel()
second = run_cell(32)
if sys.argv[1] == "sigterm":
    second.terminate()
    second.wait()
manager.shutdown_kernel()
print(json.dumps([first.wait(), second.wait()]))
