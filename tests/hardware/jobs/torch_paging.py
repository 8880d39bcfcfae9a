"""Captures a graph on moved pages, idles until the cache has gone back, and regrows.

It needs GROWTH_MODE=elastic, a cap of 6 GiB, and no other job on the card.
"""

from __future__ import annotations

import json
import os
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

import torch
from channel import require, say
from pool_stats import held_bytes

MIB = 1 << 20
SIDE = 1024
# One segment holds this many kept tensors, each followed by a gap.
KEPT_COUNT, KEPT_BYTES, GAP_BYTES = 8, 32 * MIB, 480 * MIB
# The segment and this do not fit the cap together.
SCRATCH_BYTES = 2048 * MIB
# For cuBLAS's workspaces, small tensors, and what the driver takes for a graph.
SLACK_BYTES = 256 * MIB
POLL_S = 0.002
SETTLED_S = 1
PATIENCE_S = 45


def card_free_bytes() -> int:
    """The driver's own figure, from a process without the pool."""
    answer = subprocess.check_output(
        [sys.executable, Path(__file__).with_name("card.py")],
        env={**os.environ, "POOL_DISABLE": "1", "KIT_ANSWERS": "/dev/stdout"},
    )
    return int(json.loads(answer)["free_bytes"])


def empty(size_bytes: int) -> Any:
    return torch.empty(size_bytes, dtype=torch.uint8, device="cuda")


def small_integers() -> Any:
    """Their sums are exact in any order, so the CPU can check them."""
    return torch.randint(-2, 3, (SIDE, SIDE)).float()


def fragment(marks: Any) -> list[Any]:
    """Leaves a segment that is mostly free, and that empty_cache() cannot free."""
    empty(KEPT_COUNT * (KEPT_BYTES + GAP_BYTES))
    pairs = [(empty(KEPT_BYTES), empty(GAP_BYTES)) for _ in range(KEPT_COUNT)]
    return [tensor.copy_(marks) for tensor, _ in pairs]


def idle_until(most_bytes: int) -> list[tuple[float, int]]:
    """Gives the seconds and held bytes at the start, and at each change."""
    start_s = time.monotonic()
    changes = [(0.0, held_bytes())]
    while True:
        now_s, now_bytes = time.monotonic() - start_s, held_bytes()
        if now_bytes != changes[-1][1]:
            changes.append((now_s, now_bytes))
        if now_bytes <= most_bytes and now_s > changes[-1][0] + SETTLED_S:
            return changes
        require(now_s < PATIENCE_S, f"the idle job still holds {now_bytes} bytes")
        time.sleep(POLL_S)


host_weights = small_integers()
weights, rows = host_weights.cuda(), small_integers().cuda()
# cuBLAS must have run on the stream before it is captured there.
stream = torch.cuda.Stream()
torch.cuda.synchronize()
with torch.cuda.stream(stream):
    torch.mm(rows, weights)
torch.cuda.synchronize()
start_held_bytes, start_free_bytes = held_bytes(), card_free_bytes()

marks = torch.randint(256, (KEPT_BYTES,), dtype=torch.uint8)
kept = fragment(marks)
graph = torch.cuda.CUDAGraph()
with torch.cuda.graph(graph, stream=stream):
    scratch = empty(SCRATCH_BYTES).view(torch.float32).view(-1, SIDE)
    copy = scratch[-SIDE:].copy_(rows).clone()
    product = torch.mm(scratch[:SIDE].copy_(rows), weights)
    # To PyTorch these pages are now free, but every replay uses them.
    del scratch


def replay(bystanders: list[Any]) -> bool:
    host_rows = small_integers()
    rows.copy_(host_rows)
    graph.replay()
    require(torch.equal(copy.cpu(), host_rows), "the graph's copy is wrong")
    for tensor in bystanders:
        require(
            torch.equal(tensor[-KEPT_BYTES:].cpu(), marks), "a tensor lost its data"
        )
    return bool(torch.equal(product.cpu(), host_rows @ host_weights))


computed = {"a graph that was captured on moved pages replays": replay(kept)}

needed_bytes = start_held_bytes + KEPT_COUNT * KEPT_BYTES + SCRATCH_BYTES
changes = idle_until(needed_bytes + SLACK_BYTES)
require(len(changes) > 1, "the job held no free memory to give back")
busy_bytes, first_s = changes[0][1], changes[1][0]
last_s, idle_bytes = changes[-1]
unexplained_bytes = (
    start_free_bytes - card_free_bytes() - (idle_bytes - start_held_bytes)
)
require(
    unexplained_bytes <= SLACK_BYTES,
    f"the driver lacks {unexplained_bytes} bytes that the pool no longer holds",
)
computed["it replays after the cache has gone back"] = replay(kept)

regrow_start_s = time.perf_counter()
regrown = [empty(GAP_BYTES) for _ in range(KEPT_COUNT // 2)]
regrow_s = time.perf_counter() - regrow_start_s
for tensor in regrown:
    tensor[-KEPT_BYTES:].copy_(marks)
computed["it replays after the cache has grown again"] = replay(kept + regrown)
say(
    torch=torch.__version__,
    computed=computed,
    given_back_bytes=busy_bytes - idle_bytes,
    first_back_seconds=first_s,
    last_back_seconds=last_s,
    regrown_bytes=held_bytes() - idle_bytes,
    regrow_seconds=regrow_s,
)
