"""Two ranks on two cards. Rank 1 first makes one tensor on card 0.

torchrun starts them, or else this script does, with multiprocessing.
"""

import json
import os
import time
from pathlib import Path

import torch

GIB = 1 << 30


def meet(step, rank):
    Path(f"{step}-{rank}").touch()
    while not Path(f"{step}-{1 - rank}").exists():
        time.sleep(0.01)


def work(rank):
    kept = [torch.zeros(1, device="cuda:0")] if rank == 1 else []
    meet("strayed", rank)
    for _ in range(16):
        kept.append(torch.empty(GIB, dtype=torch.uint8, device=f"cuda:{rank}"))
    meet("filled", rank)
    os.write(1, json.dumps({"rank": rank}).encode() + b"\n")


if __name__ == "__main__":
    if "LOCAL_RANK" in os.environ:
        work(int(os.environ["LOCAL_RANK"]))
    else:
        torch.multiprocessing.spawn(work, nprocs=2)
