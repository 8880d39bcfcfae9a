"""Trains each model, pauses, and then times the language model's steps."""

from __future__ import annotations

import time
import traceback
from collections.abc import Callable

import models
import torch
from channel import pause, say

TIMED_EPOCHS = 3


def train_once(make: Callable[[], models.Training]) -> dict[str, object]:
    """A model that this machine cannot train leaves the others to be compared."""
    try:
        training = make()
        training.run_epoch()
        return training.result()
    except Exception:
        return {"error": traceback.format_exc(limit=-4)}


say(torch=torch.__version__)
results = {make.__name__: train_once(make) for make in (models.images, models.gpt2)}
torch.cuda.empty_cache()
language = models.language()
language.run_epoch()
say(is_warm=True)
pause()

# This takes back the memory that went while the job was idle.
language.run_epoch()
step_seconds = []
for _ in range(TIMED_EPOCHS):
    start_s = time.perf_counter()
    language.run_epoch()
    step_seconds.append((time.perf_counter() - start_s) / len(language.batches))
say(
    allocator=torch.cuda.get_allocator_backend(),
    step_seconds=step_seconds,
    peak_held_bytes=torch.cuda.max_memory_reserved(),
    results={"language": language.result(), **results},
)
# An exit would disturb the next job's timing.
pause()
