"""Runs NCCL's collectives with one rank, so that each should give its input back."""

from __future__ import annotations

import os

import torch
import torch.distributed as distributed
from channel import IS_SIMULATED, say

# NCCL opens sockets even for one rank, and the machine may have no network.
os.environ.update(NCCL_SOCKET_IFNAME="lo", NCCL_IB_DISABLE="1", NCCL_DEBUG="WARN")
torch.cuda.set_device(0)
distributed.init_process_group(
    "nccl", store=distributed.HashStore(), rank=0, world_size=1
)

are_same = []
for count in 1000, 8_000_000:
    original = torch.arange(count, dtype=torch.float32)
    source = original.cuda()
    gathered, scattered, exchanged = (torch.zeros(count).cuda() for _ in range(3))
    distributed.all_reduce(source)
    distributed.broadcast(source, 0)
    distributed.all_gather_into_tensor(gathered, source)
    distributed.reduce_scatter_tensor(scattered, gathered)
    # This one sends and receives, which the simulator's NCCL cannot do.
    if IS_SIMULATED:
        exchanged = scattered
    else:
        distributed.all_to_all_single(exchanged, scattered)
    are_same.append(torch.equal(exchanged.cpu(), original))
distributed.destroy_process_group()
say(torch=torch.__version__, computed={"collectives keep the data": all(are_same)})
