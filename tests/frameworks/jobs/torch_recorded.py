"""Holds memory in the less usual ways, and writes a snapshot to its argument."""

import contextlib
import sys

import torch


def tensor(mib):
    return torch.empty(mib << 20, dtype=torch.uint8, device="cuda")


torch.cuda.memory._record_memory_history()
kept = [tensor(100)]
with contextlib.suppress(torch.OutOfMemoryError):
    tensor(50_000)

# The second graph shares the first one's pool, and the third has its own.
graphs = [torch.cuda.CUDAGraph() for _ in range(3)]
for graph in graphs:
    with torch.cuda.graph(graph, graphs[0].pool() if graph is graphs[1] else None):
        tensor(300)[:8].copy_(kept[0][:8])

# The last tensor can only use the last segment, since the cache is emptied.
tensor(150)
with torch.cuda.stream(torch.cuda.Stream()):
    tensor(400)
    torch.cuda.empty_cache()
    tensor(200)
    kept.append(tensor(20))
with contextlib.suppress(torch.OutOfMemoryError):
    tensor(3000)
torch.cuda.memory._dump_snapshot(sys.argv[1])
