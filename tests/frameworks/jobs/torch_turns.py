"""Holds that many MiB in a model, a graph and tensors. Each line of input is a turn.

A turn compares every tensor with its copy on the host, replaces one, trains a step
and replays the graph. Then the job prints what it has in tensors.
"""

import json
import sys

import torch
from torch_paged import MIB, capture_copies, check_replay, empty

PIECE_MIB = 21


def random_bytes(size_bytes):
    return torch.empty(size_bytes // 8, dtype=torch.int64).random_().view(torch.uint8)


def pair(size_bytes):
    on_host = random_bytes(size_bytes)
    return on_host.cuda(), on_host


def train():
    optimizer.zero_grad()
    model(torch.randn(32, 256).cuda()).sum().backward()
    optimizer.step()


torch.set_num_threads(1)
print(json.dumps("ready"), flush=True)
for turn, _ in enumerate(sys.stdin):
    if turn == 0:
        model = torch.nn.Sequential(torch.nn.Linear(256, 256), torch.nn.ReLU()).cuda()
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
        train()
        source = empty(1)
        graph, result = capture_copies(source)
        pairs = [pair(4096), pair(MIB // 2)]
        while (rest := int(sys.argv[1]) * MIB - torch.cuda.memory_allocated()) > 0:
            pairs.append(pair(min(rest, PIECE_MIB * MIB)))

    for tensor, on_host in pairs:
        assert torch.equal(tensor.cpu().view(torch.int64), on_host.view(torch.int64))
    del tensor
    size_bytes = len(pairs.pop(turn % len(pairs))[1])
    pairs.append(pair(size_bytes))
    train()
    check_replay(graph, source, result, turn % 256)
    print(json.dumps(torch.cuda.memory_allocated() // MIB), flush=True)
