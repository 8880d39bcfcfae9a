"""Trains a language model on batches whose length varies, as text's does."""

import json
import random

import torch
from torch import nn

WORDS, WIDTH, BATCH = 32000, 512, 16

with torch.device("cuda"):
    layer = nn.TransformerEncoderLayer(WIDTH, 8, 4 * WIDTH, batch_first=True)
    model = nn.Sequential(
        nn.Embedding(WORDS, WIDTH),
        nn.TransformerEncoder(layer, 6, enable_nested_tensor=False),
        nn.Linear(WIDTH, WORDS),
    )
optimizer = torch.optim.AdamW(model.parameters())
lengths = random.Random(0)


def step():
    tokens = torch.randint(WORDS, (BATCH, lengths.randint(64, 1024))).cuda()
    optimizer.zero_grad()
    loss = nn.functional.cross_entropy(model(tokens).flatten(0, 1), tokens.flatten())
    loss.backward()
    optimizer.step()


# By the time that the error can be caught, the failed call has freed tensors.
def print_statistics(*_):
    print(json.dumps(torch.cuda.memory_stats()))


if torch.cuda.get_allocator_backend() == "native":
    torch._C._cuda_attach_out_of_memory_observer(print_statistics)
for _ in range(60):
    step()
print_statistics()
