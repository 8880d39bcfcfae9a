"""Notes which threads read PyTorch's allocator, before and after a MemPool exists.

With the argument "threaded", another Python thread runs beside the main one.
"""

import json
import sys
import threading
import time
from pathlib import Path

import torch

MIB = 1 << 20
readers = []


def watch(name):
    real = getattr(torch._C, name)

    def watched(*arguments):
        is_main = threading.get_ident() == threading.main_thread().ident
        readers.append("main" if is_main else "other")
        return real(*arguments)

    setattr(torch._C, name, watched)


def turns():
    """How often the thread that looks into Python has gone to sleep."""
    for task in Path("/proc/self/task").iterdir():
        if (task / "comm").read_text() == "vrampool-python\n":
            status = (task / "status").read_text()
            return int(status.split("\nvoluntary_ctxt_switches:")[1].split()[0])
    return 0


def readers_in_turns(count):
    readers.clear()
    for _ in range(count):
        before = turns()
        time.sleep(0.25)
        while turns() == before:
            time.sleep(0.01)
    return sorted(set(readers))


for name in ("_cuda_memoryStats", "_cuda_memorySnapshot", "_cuda_emptyCache"):
    watch(name)
if "threaded" in sys.argv:
    threading.Thread(target=threading.Event().wait, daemon=True).start()

kept = [torch.empty(64 * MIB, dtype=torch.uint8, device="cuda")]
while "other" not in readers:
    time.sleep(0.01)
pool = torch.cuda.MemPool()
with torch.cuda.use_mem_pool(pool):
    kept.append(torch.empty(64 * MIB, dtype=torch.uint8, device="cuda"))
readers_in_turns(2)
print(json.dumps({"readers": readers_in_turns(4)}), flush=True)
