"""Notes who reads or empties PyTorch's allocator through Python, while it idles.

With the argument "pool", the job has a MemPool, and with "error" it runs out of
memory once. With any argument, it idles only briefly.
"""

import contextlib
import json
import sys
import time

import torch

MIB = 1 << 20
calls = set()


def watch(name):
    real = getattr(torch._C, name)

    def watched(*arguments):
        calls.add(name)
        return real(*arguments)

    setattr(torch._C, name, watched)


def tensor(mib):
    return torch.empty(mib * MIB, dtype=torch.uint8, device="cuda")


for name in ("_cuda_memoryStats", "_cuda_memorySnapshot", "_cuda_emptyCache"):
    watch(name)

kept = [tensor(64)]
if "pool" in sys.argv:
    pool = torch.cuda.MemPool()
    with torch.cuda.use_mem_pool(pool):
        kept.append(tensor(64))
if "error" in sys.argv:
    with contextlib.suppress(torch.OutOfMemoryError):
        tensor(1 << 20)
tensor(256)
deadline = time.monotonic() + (2 if sys.argv[1:] else 120)
while not calls and time.monotonic() < deadline:
    time.sleep(0.05)
print(json.dumps({"calls": sorted(calls)}), flush=True)
