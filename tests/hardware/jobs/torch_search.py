"""Bisects for the smallest POOL_LIMIT under which the language model trains.

usage: torch_search.py ROOMY_BYTES
Each try is a child, forked before CUDA starts, so that PyTorch is imported once.
"""

from __future__ import annotations

import multiprocessing
import os
import sys
from concurrent.futures import ProcessPoolExecutor
from typing import Any

import models
import torch
import torch._dynamo  # An optimiser would import it again in each child.
from channel import require, say

PAGE_BYTES = 2 << 20
# Of the peak of live bytes.
RESOLUTION = 0.004
REFUSALS = ("out of memory", "ALLOC_FAILED")


def train_under(cap_bytes: int) -> dict[str, Any]:
    os.environ["POOL_LIMIT"] = str(cap_bytes)
    seen_bytes = torch.cuda.mem_get_info()[1]
    require(seen_bytes <= cap_bytes, f"a cap of {cap_bytes} shows as {seen_bytes}")
    try:
        training = models.language()
        training.run_epoch()
    except RuntimeError as error:
        is_refusal = any(text in str(error) for text in REFUSALS)
        if not is_refusal and not isinstance(error, torch.cuda.OutOfMemoryError):
            raise
        return {"fits": False}
    return {
        "fits": True,
        "peak_live_bytes": torch.cuda.max_memory_allocated(),
        "peak_held_bytes": torch.cuda.max_memory_reserved(),
        "result": training.result(),
    }


tries: list[dict[str, Any]] = []


def fits(cap_bytes: int) -> bool:
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as child:
        found = child.submit(train_under, cap_bytes).result()
    tries.append({"cap_bytes": cap_bytes, **found})
    say(tries=tries)
    return bool(found["fits"])


roomy_bytes = int(sys.argv[1])
# The second run shows whether the training repeats itself.
require(fits(roomy_bytes) and fits(roomy_bytes), "it does not fit the roomy cap")
live_bytes = tries[0]["peak_live_bytes"]
low_bytes = live_bytes // PAGE_BYTES * PAGE_BYTES
high_bytes = roomy_bytes
# Tries are slow and most answers are near the bottom, so the search starts there.
step_bytes = live_bytes // 32
while high_bytes - low_bytes > max(RESOLUTION * live_bytes, 2 * PAGE_BYTES):
    step_bytes = min(step_bytes, (high_bytes - low_bytes) // 2)
    cap_bytes = low_bytes + step_bytes // PAGE_BYTES * PAGE_BYTES
    if fits(cap_bytes):
        high_bytes = cap_bytes
    else:
        low_bytes = cap_bytes
        step_bytes *= 2
