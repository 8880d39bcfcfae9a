"""Runs one PyTorch job on simulated cards, without vrampool and with it.

usage: pytorch_demo.py VRAMPOOL
scripts/demo --pytorch runs it, in a Python that has PyTorch.
"""

from __future__ import annotations

import json
import math
import os
import subprocess
import sys
from pathlib import Path

JOB = Path(__file__).with_name("pytorch_job.py")
MIB = 1 << 20
PAGE_MIB = 2
ROOMY_MIB = 24 * 1024
MARGIN_PERCENT = 3
# The caller's own settings would change what is being compared.
SETTING_PREFIXES = ("POOL_", "GROWTH_MODE", "SIMGPU_", "PYTORCH_", "LD_PRELOAD")


def show(text: str = "") -> None:
    print(text, flush=True)


def size(size_bytes: float) -> str:
    return f"{size_bytes / MIB:,.0f} MiB"


def train(vrampool: str, card_mib: int, has_pool: bool) -> dict[str, float]:
    flags = ["--growth-mode", "elastic"] if has_pool else ["--no-pool"]
    job = [sys.executable, str(JOB), *(["--idle"] if has_pool else [])]
    done = subprocess.run(
        [vrampool, "run", "--simulate", f"{card_mib}M", *flags, "--", *job],
        env={k: v for k, v in os.environ.items() if not k.startswith(SETTING_PREFIXES)},
        stdout=subprocess.PIPE,
    )
    if done.returncode != 0:
        sys.exit(f"demo: the job ended with status {done.returncode}")
    figures: dict[str, float] = json.loads(done.stdout)
    return figures


def outcome(run: dict[str, float]) -> str:
    if run["done"] == run["steps"]:
        return f"It completes all {run['steps']} steps."
    return f"It runs out of memory in step {run['done'] + 1} of {run['steps']}."


def main(vrampool: str) -> None:
    show("\nA language model trains on batches of varying length, in real PyTorch.")
    show("The cards are SIMULATED: they keep track of memory, and compute nothing.")

    show(f"\n1. Without vrampool, on a card of {ROOMY_MIB:,} MiB")
    roomy = train(vrampool, ROOMY_MIB, has_pool=False)
    peak_bytes = roomy["peak_live_bytes"]
    show(f"   {outcome(roomy)} Its tensors peak at {size(peak_bytes)}.")
    show(f"   Afterwards it keeps {size(roomy['used_bytes'])} of the card.")

    pages = math.ceil(peak_bytes * (1 + MARGIN_PERCENT / 100) / (PAGE_MIB * MIB))
    card_mib = pages * PAGE_MIB
    show(
        f"\n2. Without vrampool, on a card of {card_mib:,} MiB, "
        f"which is {MARGIN_PERCENT}% over that peak"
    )
    show(f"   {outcome(train(vrampool, card_mib, has_pool=False))}")

    show("\n3. With GROWTH_MODE=elastic, on the same card\n")
    paged = train(vrampool, card_mib, has_pool=True)
    show(f"\n   {outcome(paged)}")
    if paged["done"] < paged["steps"]:
        sys.exit("demo: the job did not fit with vrampool")
    show(
        f"   It then holds {size(paged['used_bytes'])} of the card, "
        f"for {size(paged['live_bytes'])} of tensors."
    )
    show(
        f"   After {paged['idle_seconds']:.0f} s of idling, "
        f"it holds {size(paged['idle_used_bytes'])}."
    )
    if paged["idle_used_bytes"] >= paged["used_bytes"]:
        sys.exit("demo: the idle job gave nothing back")


if __name__ == "__main__":
    main(sys.argv[1])
