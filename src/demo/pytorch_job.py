"""Trains a language model on batches whose length varies, and prints figures as JSON.

usage: pytorch_job.py [--idle]
It knows nothing of vrampool, and reads the memory in use from the simulated card.
"""

from __future__ import annotations

import ctypes
import json
import random
import sys
import time

import torch
from torch import nn

WORDS, WIDTH, BATCH, STEPS = 32000, 512, 16, 40
POLL_S = 0.05
SETTLED_S = 1
PATIENCE_S = 60


def used_bytes() -> int:
    read = ctypes.CDLL("libcuda.so.1").simgpu_used_bytes
    read.restype = ctypes.c_uint64
    return int(read(0))


def idle(busy_bytes: int) -> float:
    """Waits for most of the cache to go, and for the rest. Gives the seconds."""
    halfway_bytes = (busy_bytes + torch.cuda.memory_allocated()) // 2
    start_s = changed_s = time.monotonic()
    last_bytes = busy_bytes
    while (now_s := time.monotonic()) < start_s + PATIENCE_S:
        if (now_bytes := used_bytes()) != last_bytes:
            last_bytes, changed_s = now_bytes, now_s
        if last_bytes < halfway_bytes and now_s > changed_s + SETTLED_S:
            return changed_s - start_s
        time.sleep(POLL_S)
    return PATIENCE_S


with torch.device("cuda"):
    layer = nn.TransformerEncoderLayer(WIDTH, 8, 4 * WIDTH, batch_first=True)
    model = nn.Sequential(
        nn.Embedding(WORDS, WIDTH),
        nn.TransformerEncoder(layer, 6, enable_nested_tensor=False),
        nn.Linear(WIDTH, WORDS),
    )
optimizer = torch.optim.AdamW(model.parameters())


def step(length: int) -> None:
    tokens = torch.randint(WORDS, (BATCH, length)).cuda()
    optimizer.zero_grad()
    nn.functional.cross_entropy(
        model(tokens).flatten(0, 1), tokens.flatten()
    ).backward()
    optimizer.step()


lengths = random.Random(0)
done = 0
try:
    while done < STEPS:
        step(lengths.randint(64, 1024))
        done += 1
except torch.cuda.OutOfMemoryError:
    pass
torch.cuda.synchronize()

busy_bytes = used_bytes()
figures: dict[str, float] = {
    "steps": STEPS,
    "done": done,
    "peak_live_bytes": torch.cuda.max_memory_allocated(),
    "live_bytes": torch.cuda.memory_allocated(),
    "used_bytes": busy_bytes,
}
if "--idle" in sys.argv and done == STEPS:
    figures["idle_seconds"] = idle(busy_bytes)
    figures["idle_used_bytes"] = used_bytes()
print(json.dumps(figures))
