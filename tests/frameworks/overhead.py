"""Measures what vrampool adds to a steady PyTorch step's host time.

usage: PYTHON tests/frameworks/overhead.py build/vrampool [PAIRS]

PYTHON is one that has PyTorch. A job with the pool and one with --no-pool take
turns on a simulated card, so that both meet the same noise. Kernels take no time
there, so the step is all host time, which is the worst case for a share.
Settings such as GROWTH_MODE=elastic are taken from the environment.
"""

import json
import statistics
import sys
import time
from pathlib import Path

from turns import run_script, take_turns

STEPS_PER_TURN = 12


def own_threads_seconds() -> float:
    """The CPU time so far of the threads that vrampool has started."""
    return sum(
        int((task / "schedstat").read_text().split()[0]) / 1e9
        for task in Path("/proc/self/task").iterdir()
        if (task / "comm").read_text().startswith("vrampool")
    )


def serve_turns() -> None:
    import torch

    with torch.device("cuda"):
        layer = torch.nn.TransformerEncoderLayer(512, 8, batch_first=True)
        model = torch.nn.TransformerEncoder(layer, 12, enable_nested_tensor=False)
        rows = torch.empty(16, 256, 512)
    optimizer = torch.optim.AdamW(model.parameters())

    for _ in sys.stdin:
        wall, cpu, own = time.perf_counter(), time.process_time(), own_threads_seconds()
        for _ in range(STEPS_PER_TURN):
            optimizer.zero_grad()
            model(rows).sum().backward()
            optimizer.step()
        own = own_threads_seconds() - own
        spent = [time.perf_counter() - wall, time.process_time() - cpu, own]
        print(json.dumps(spent), flush=True)
    # PyTorch aborts if Python ends before its autograd thread has had the core.
    time.sleep(0.2)


def measure_pair(vrampool: str) -> list[float]:
    """A plain step's milliseconds; percent added wall and CPU; our threads' percent."""
    turns = take_turns(vrampool, __file__, ["--no-pool"], [])
    return [
        statistics.median(a[0] for a, _ in turns) / STEPS_PER_TURN * 1000,
        statistics.median(b[0] / a[0] - 1 for a, b in turns) * 100,
        statistics.median(b[1] / a[1] - 1 for a, b in turns) * 100,
        sum(b[2] for _, b in turns) / sum(b[1] for _, b in turns) * 100,
    ]


def main(vrampool: str, pairs: str = "5") -> None:
    line = "{:>8}  {:7.2f}  {:+9.2f}%  {:+8.2f}%  {:10.2f}%"
    print("    pair  step ms  added wall  added CPU  our threads")
    results = []
    for pair in range(int(pairs)):
        results.append(measure_pair(vrampool))
        print(line.format(pair + 1, *results[-1]), flush=True)
    print(line.format("median", *map(statistics.median, zip(*results))))


if __name__ == "__main__":
    run_script(serve_turns, main, __doc__)
