"""Three small models, whose training PyTorch can repeat bit for bit.

Data and shapes come from the CPU, and nothing is downloaded.
"""

from __future__ import annotations

import hashlib
import random
from collections.abc import Callable, Sequence
from typing import Any

import torch
from channel import IS_SIMULATED
from torch import nn
from torch.nn.functional import cross_entropy

torch.use_deterministic_algorithms(True)
# Filling new tensors would add work, and hide what the allocator left in them.
torch.utils.deterministic.fill_uninitialized_memory = False


class Training:
    def __init__(
        self, model: Any, loss_of: Callable[[Any], Any], batches: Sequence[Any]
    ) -> None:
        self.model = model.cuda().train()
        self.loss_of = loss_of
        self.batches = batches
        self.optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4)
        self.losses: list[str] = []

    def run_epoch(self) -> None:
        for batch in self.batches:
            self.optimizer.zero_grad()
            loss = self.loss_of(batch.cuda())
            loss.backward()
            self.optimizer.step()
            self.losses.append(loss.item().hex())

    def result(self) -> dict[str, object]:
        weights = hashlib.sha256()
        for parameter in self.model.parameters():
            weights.update(parameter.detach().cpu().numpy().tobytes())
        return {"losses": self.losses, "weights": weights.hexdigest()}


def language() -> Training:
    """Its batches vary in length, which fragments PyTorch's cache."""
    words, width = 16000, 384
    torch.manual_seed(0)
    layer = nn.TransformerEncoderLayer(width, 6, 4 * width, batch_first=True)
    model = nn.Sequential(
        nn.Embedding(words, width),
        nn.TransformerEncoder(layer, 4, enable_nested_tensor=False),
        nn.Linear(width, words),
    )
    choose = random.Random(0).randint
    # The simulator's steps are slow, and more of them would show nothing new.
    lengths = [choose(64, 512) for _ in range(3 if IS_SIMULATED else 16)]
    return Training(
        model,
        lambda tokens: cross_entropy(model(tokens).flatten(0, 1), tokens.flatten()),
        [torch.randint(words, (16, length)) for length in lengths],
    )


def images() -> Training:
    """Convolutions, for cuDNN and its workspaces."""
    torch.manual_seed(0)
    model = nn.Sequential(
        *(nn.Conv2d(3, 32, 3), nn.BatchNorm2d(32), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Conv2d(32, 64, 3), nn.ReLU(), nn.Conv2d(64, 10, 1)),
    )
    labels = torch.randint(10, (32,)).cuda()
    return Training(
        model,
        lambda pixels: cross_entropy(model(pixels).mean((2, 3)), labels),
        [torch.randn(32, 3, side, side) for side in (64, 96) * 2],
    )


def gpt2() -> Training:
    """From transformers, in mixed precision."""
    from transformers import GPT2Config, GPT2LMHeadModel

    torch.manual_seed(0)
    config = GPT2Config(n_layer=2, n_embd=128, n_head=2, use_cache=False)
    model = GPT2LMHeadModel(config)

    def loss_of(tokens: Any) -> Any:
        with torch.autocast("cuda", torch.bfloat16):
            return model(tokens, labels=tokens).loss

    batches = [torch.randint(config.vocab_size, (4, n)) for n in (128, 256) * 2]
    return Training(model, loss_of, batches)
