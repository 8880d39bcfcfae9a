"""Measures what POOL_STACKS=1 adds to PyTorch's host time and memory.

usage: PYTHON tests/frameworks/lines_overhead.py build/vrampool [PAIRS]

PYTHON is one that has PyTorch and transformers. A job with the setting and one
without take turns on one core, so that both meet the same noise. Kernels take no
time on the simulated card, so a step is all host time.
"""

import json
import os
import statistics
import sys
import time
from pathlib import Path

from turns import run_script, take_turns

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


def measure_pair(vrampool: str) -> None:
    os.environ.pop("POOL_STACKS", None)
    turns = take_turns(vrampool, __file__, [], ["--stacks"])
    for name in turns[0][0]:
        plain = statistics.median(a[name] for a, _ in turns)
        added = statistics.median(b[name] - a[name] for a, b in turns)
        print(f"{name} {plain:.1f} {added:+.1f}", end="; ")
    print(flush=True)


def main(vrampool: str, pairs: str = "5") -> None:
    for _ in range(int(pairs)):
        measure_pair(vrampool)


if __name__ == "__main__":
    run_script(serve_turns, main, __doc__)
