"""Strands memory, goes idle, and prints how soon the card had it back.

The argument is "still", "graph" (a graph is captured first) or "serving" (a tiny
request comes every second).
"""

import json
import sys
import time

import torch
from torch_paged import MIB, capture_copies, card_mib, check, check_replay, empty, plant

PATIENCE_SECONDS = 120

how = sys.argv[1]
kept = []
for size in (1400, 1900, 2400):
    empty(size)
    kept += [plant(empty(mib), 1) for mib in (0.3, 7, 110)]
if how == "graph":
    source = empty(40)
    graph, result = capture_copies(source)
before = card_mib()

start = time.monotonic()
for turn in range(10 * PATIENCE_SECONDS):
    if card_mib() <= torch.cuda.memory_allocated() // MIB + 100:
        break
    if how == "serving" and turn % 10 == 0:
        check(plant(empty(0.01), 2), 2)
    time.sleep(0.1)
seconds = time.monotonic() - start
spare = card_mib() - torch.cuda.memory_allocated() // MIB

if how == "graph":
    check_replay(graph, source, result, 5)
for tensor in kept:
    check(tensor, 1)
print(json.dumps({"before": before, "spare": spare, "seconds": seconds}))
