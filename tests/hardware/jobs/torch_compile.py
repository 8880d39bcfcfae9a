"""Compiles a model's forward and backward pass, into CUDA graphs where it may."""

from __future__ import annotations

from typing import Any

import torch
from channel import require, say
from torch import nn
from torch._dynamo.utils import counters

STEPS = 5

torch.manual_seed(0)
model = nn.Sequential(nn.Linear(512, 2048), nn.GELU(), nn.Linear(2048, 512)).cuda()
# The stream-ordered allocator, which takeover selects, has no compiled graphs.
has_graphs = torch.cuda.get_allocator_backend() == "native"
compiled = torch.compile(model, mode="reduce-overhead" if has_graphs else "default")


def gradient(forward: Any, rows: Any) -> Any:
    model.zero_grad()
    forward(rows).square().sum().backward()
    return model[0].weight.grad.cpu()


are_close = []
for _ in range(STEPS):
    torch.compiler.cudagraph_mark_step_begin()
    rows = torch.randn(256, 512).cuda()
    found, wanted = gradient(compiled, rows), gradient(model, rows)
    # A fused kernel rounds differently.
    are_close.append(bool((found - wanted).abs().max() < 1e-2 * wanted.abs().max()))

require(counters["stats"]["unique_graphs"] > 0, "nothing was compiled")
require(not counters["inductor"]["cudagraph_skips"], "PyTorch made no CUDA graph")
say(
    torch=torch.__version__,
    has_graphs=has_graphs,
    computed={"gradients match the eager model's": all(are_close)},
)
