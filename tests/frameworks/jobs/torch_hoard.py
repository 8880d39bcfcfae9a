"""Ends up with 1 GiB of tensors in a cache of 16 GiB, and waits for a line."""

import sys

import torch

GIB = 1 << 30


def empty(size):
    return torch.empty(size, dtype=torch.uint8, device="cuda")


# The first segment keeps the tensor, beside 3 GiB that only paging can free.
segments = [empty(4 * GIB) for _ in range(4)]
del segments[0]
kept = empty(GIB)
del segments
print("{}", flush=True)
sys.stdin.readline()
