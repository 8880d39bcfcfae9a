"""Trains a transformer, a conv net and GPT-2, and checks copies both ways."""

import json
import sys

import torch
from torch import nn


def train(model, loss_of):
    model.cuda()
    optimizer = torch.optim.AdamW(model.parameters())
    for _ in range(3):
        optimizer.zero_grad()
        loss_of(model).backward()
        optimizer.step()
    assert all(p.grad.is_cuda for p in model.parameters())


def transformer():
    layer = nn.TransformerEncoderLayer(256, 4, 1024, batch_first=True)
    model = nn.TransformerEncoder(layer, 2, enable_nested_tensor=False)
    train(model, lambda m: m(torch.randn(16, 128, 256).cuda()).square().mean())


def conv_net():
    model = nn.Sequential(
        nn.Conv2d(3, 32, 3),
        nn.BatchNorm2d(32),
        nn.ReLU(),
        nn.MaxPool2d(2),
        nn.Conv2d(32, 64, 3),
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
        nn.Linear(64, 10),
    )
    images = torch.randn(32, 3, 64, 64).cuda()
    labels = torch.randint(10, (32,)).cuda()
    train(model, lambda m: nn.functional.cross_entropy(m(images), labels))


def gpt2():
    from transformers import GPT2Config, GPT2LMHeadModel

    config = GPT2Config(n_layer=2, n_embd=128, n_head=4)
    tokens = torch.randint(config.vocab_size, (2, 64)).cuda()
    train(GPT2LMHeadModel(config), lambda m: m(tokens, labels=tokens).loss)


# These stay on the device during the training, so an overlap would spoil them.
originals = [
    torch.randint(256, (size,), dtype=torch.uint8)
    for size in (1, 511, 70_000, (1 << 20) + 1, 25_000_003)
]
copies = [original.cuda() for original in originals]
for name in sys.argv[1:]:
    globals()[name]()
    copies = [copy.clone() for copy in copies]
for original, copy in zip(originals, copies):
    assert torch.equal(copy.cpu(), original)

print(
    json.dumps(
        {
            "backend": torch.cuda.get_allocator_backend(),
            "peak_live_bytes": torch.cuda.max_memory_allocated(),
            "peak_held_bytes": torch.cuda.max_memory_reserved(),
        }
    )
)
