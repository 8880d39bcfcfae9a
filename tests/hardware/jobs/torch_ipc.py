"""Shares tensors with a child, which reads them, copies into them and adds to them."""

from __future__ import annotations

import os
from typing import Any

import torch
from channel import require, say

# One for each kind of segment in PyTorch's cache.
COUNTS = (1000, 1_000_000, 12_000_001)


def pattern(count: int, start: int) -> Any:
    return torch.arange(start, start + count, dtype=torch.int32)


def read_and_write(copied: list[Any], added: list[Any]) -> None:
    for tensor in copied:
        is_same = torch.equal(tensor.cpu(), pattern(len(tensor), 1))
        require(is_same, "the reader sees other bytes")
        tensor.copy_(pattern(len(tensor), 2))
    for tensor in added:
        tensor.add_(5)
    torch.cuda.synchronize()
    copied.clear()
    added.clear()


def main() -> None:
    copied = [pattern(count, 1).cuda() for count in COUNTS]
    added = [pattern(count, 1).cuda() for count in COUNTS]
    if os.environ.get("KIT_PLAIN_READER"):
        preloads = os.environ.get("LD_PRELOAD", "").split(":")
        others = [path for path in preloads if not path.endswith("libvrampool.so")]
        os.environ["LD_PRELOAD"] = ":".join(others)
    context = torch.multiprocessing.get_context("spawn")
    reader = context.Process(target=read_and_write, args=(copied, added))
    reader.start()
    reader.join()
    require(reader.exitcode == 0, f"the reader ended with {reader.exitcode}")

    def all_start_at(tensors: list[Any], start: int) -> bool:
        return all(torch.equal(t.cpu(), pattern(len(t), start)) for t in tensors)

    require(all_start_at(copied, 2), "the reader's copies are lost")
    say(
        torch=torch.__version__,
        computed={"the reader's kernels reach the tensors": all_start_at(added, 6)},
    )


if __name__ == "__main__":
    main()
