"""Measures what POOL_STACKS=1 adds to PyTorch's host time and memory.

usage: PYTHON tests/frameworks/lines_overhead.py build/vrampool [PAIRS]

PYTHON is one that has PyTorch and transformers. A job with the setting and one
without take turns on one core, so that both meet the same noise. Kernels take no
time on the simulated card, so a step is all host time.
"""

import json
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path

TURNS = 40
TENSORS_PER_TURN = 10000
STEPS_PER_TURN = 2


def serve_turns() -> None:
    import torch
    from transformers import LlamaConfig, LlamaForCausalLM

    config = LlamaConfig(
        hidden_size=512,
        intermediate_size=1408,
        num_hidden_layers=12,
        num_attention_heads=8,
    )
    with torch.device("cuda"):
        model = LlamaForCausalLM(config)
    optimizer = torch.optim.AdamW(model.parameters())
    tokens = torch.zeros(8, 256, dtype=torch.long).cuda()

    def tensor_count() -> int:
        return torch.cuda.memory_stats()["allocation.all.allocated"]

    for _ in sys.stdin:
        began = time.process_time()
        for _ in range(TENSORS_PER_TURN):
            torch.empty_like(tokens)
        tensor_seconds = (time.process_time() - began) / TENSORS_PER_TURN
        count, began = tensor_count(), time.process_time()
        for _ in range(STEPS_PER_TURN):
            optimizer.zero_grad()
            model(tokens, labels=tokens).loss.backward()
            optimizer.step()
        turn = {
            "tensor ns": tensor_seconds * 1e9,
            "step ms": (time.process_time() - began) / STEPS_PER_TURN * 1e3,
            "step's tensors": (tensor_count() - count) / STEPS_PER_TURN,
            "resident KiB": int(Path("/proc/self/statm").read_text().split()[1])
            * os.sysconf("SC_PAGE_SIZE")
            / 1024,
        }
        print(json.dumps(turn), flush=True)
    # PyTorch aborts if Python ends before its autograd thread has had the core.
    time.sleep(0.2)


def take_turn(job: subprocess.Popen) -> dict[str, float]:
    print(file=job.stdin, flush=True)
    return json.loads(job.stdout.readline())


def measure_pair(vrampool: str) -> None:
    environment = {**os.environ, "POOL_LOG": os.devnull, "PYTHONHASHSEED": "0"}
    off, on = (
        subprocess.Popen(
            [vrampool, "run", "--simulate", "24G", "--"]
            + [sys.executable, __file__, "--serve"],
            env={**environment, "POOL_STACKS": setting},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )
        for setting in "01"
    )
    with off, on:
        turns = [(take_turn(off), take_turn(on)) for _ in range(TURNS + 2)][2:]
    for name in turns[0][0]:
        plain = statistics.median(a[name] for a, _ in turns)
        added = statistics.median(b[name] - a[name] for a, b in turns)
        print(f"{name} {plain:.1f} {added:+.1f}", end="; ")
    print(flush=True)


def main(vrampool: str, pairs: str = "5") -> None:
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    for _ in range(int(pairs)):
        measure_pair(vrampool)


if __name__ == "__main__":
    if sys.argv[1:] == ["--serve"]:
        serve_turns()
    elif len(sys.argv) in (2, 3):
        main(*sys.argv[1:])
    else:
        sys.exit(__doc__)
