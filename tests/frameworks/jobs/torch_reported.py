"""Jobs for the command to report on: torch_reported.py NAME [ARGUMENT]"""

import json
import os
import signal
import sys
import time
from pathlib import Path

import torch

MIB = 1 << 20


def tensor(mib):
    return torch.empty(mib * MIB, dtype=torch.uint8, device="cuda")


def wait_until(condition):
    while not condition():
        time.sleep(0.01)


def say(**figures):
    print(json.dumps(figures), flush=True)


def rank():
    """Rank 0 finishes, and only then is rank 1 killed, as torchrun would stop it."""
    number = int(os.environ["RANK"])
    torch.cuda.set_device(number)
    tensor(1000 * (number + 1))
    if number == 1:
        log = Path(os.environ["POOL_LOG"].replace("%r", "0"))
        wait_until(lambda: log.exists() and '"summary"' in log.read_text())
        os.kill(os.getpid(), signal.SIGKILL)


def train(leaks):
    log = Path(os.environ["POOL_LOG"])
    kept = [tensor(500)]
    for step in range(48):
        tensor(100 + step % 5 * 40)
        if leaks == "leaks":
            kept.append(tensor(30))
        size = log.stat().st_size
        wait_until(lambda size=size: log.stat().st_size > size)
    # On a busy machine, Python's teardown can outlast the work.
    os._exit(0)


def snapshot(path):
    """Records too few events to reach back to the model's weights."""
    torch.cuda.memory._record_memory_history(max_entries=200, stacks="python")
    model = torch.nn.Sequential(*[torch.nn.Linear(2048, 2048) for _ in range(4)]).cuda()
    optimizer = torch.optim.Adam(model.parameters())
    for batch in [256] * 5 + [8192]:
        optimizer.zero_grad()
        model(torch.empty(batch, 2048, device="cuda")).sum().backward()
        optimizer.step()
    torch.cuda.memory._dump_snapshot(path)
    figures = torch.cuda.memory_stats()
    say(
        peak=figures["requested_bytes.all.peak"],
        last=figures["requested_bytes.all.current"],
        reserved=figures["reserved_bytes.all.peak"],
        allocations=figures["allocation.all.allocated"],
    )


{"rank": rank, "train": train, "snapshot": snapshot}[sys.argv[1]](*sys.argv[2:])
