"""Ends many PyTorch processes at random moments, and prints how each ended.

They are forked after the import, which is slow, and before CUDA starts.
"""

import atexit
import ctypes
import gc
import json
import os
import random
import signal
import sys
import threading
import time

import torch

INTERRUPTED = -signal.SIGINT
ENDINGS = {"exit": 3, "raise": 1, "_exit": 4, "ctrl-c": INTERRUPTED, "fork": 5}
ENDINGS |= {"daemon": 6, "atexit cleared": 7, "late start": 8, "C exit": 9}


def churn(chance, seconds):
    """Leaves a cache behind between pauses, so that it is emptied again and again."""
    deadline = time.monotonic() + seconds
    while True:
        torch.empty(chance.randint(1, 64) << 20, device="cuda")
        time.sleep(chance.uniform(0, 0.012))
        if time.monotonic() > deadline:
            return


def compete_for_the_gil():
    while True:
        sum(range(10000))
        time.sleep(0.001)


def fork_repeatedly(chance):
    for _ in range(3):
        churn(chance, 0)
        child = os.fork()
        if child == 0:
            # This takes the allocator's mutex, so it hangs if that was held.
            torch._C._cuda_memoryStats(0)
            os._exit(9)
        assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 9


def live_and_end(ending, chance):
    # Only to end a hang.
    signal.alarm(120)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    seconds = chance.uniform(0, 0.06)
    if ending == "late start":
        atexit.register(churn, chance, seconds)
        sys.exit(ENDINGS[ending])

    churn(chance, 0 if ending in ("fork", "ctrl-c") else seconds)
    if ending == "raise":
        raise RuntimeError("on purpose")
    if ending == "_exit":
        os._exit(ENDINGS[ending])
    if ending == "C exit":
        ctypes.CDLL(None).exit(ENDINGS[ending])
    if ending == "ctrl-c":
        threading.Timer(seconds, os.kill, (os.getpid(), signal.SIGINT)).start()
        churn(chance, 120)
    if ending == "fork":
        fork_repeatedly(chance)
    if ending == "daemon":
        threading.Thread(target=compete_for_the_gil, daemon=True).start()
    if ending == "atexit cleared":
        atexit._clear()
    sys.exit(ENDINGS[ending])


def reap(running):
    pid, status = os.wait()
    ending = running.pop(pid)
    status = os.waitstatus_to_exitcode(status)
    fields = {"pid": pid, "ending": ending, "status": status, "wanted": ENDINGS[ending]}
    print(json.dumps(fields), flush=True)


# This spares each exit a walk over all of PyTorch's objects.
gc.freeze()
running = {}
for number in range(int(sys.argv[1])):
    ending = list(ENDINGS)[number % len(ENDINGS)]
    pid = os.fork()
    if pid == 0:
        live_and_end(ending, random.Random(number))
    running[pid] = ending
    if len(running) == 3:
        reap(running)
while running:
    reap(running)
