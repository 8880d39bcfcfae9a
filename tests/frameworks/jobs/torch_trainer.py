"""Trains a Llama of `transformers` on batches whose length varies, as text's does."""

import json
import random

import torch
from transformers import LlamaConfig, LlamaForCausalLM

config = LlamaConfig(
    hidden_size=512, intermediate_size=1408, num_hidden_layers=4, num_attention_heads=8
)
with torch.device("cuda"):
    model = LlamaForCausalLM(config)
optimizer = torch.optim.AdamW(model.parameters())
lengths = random.Random(1)

# It stays on the device throughout, so a page that is taken from it shows.
original = torch.randint(256, (30_000_001,), dtype=torch.uint8)
copy = original.cuda()
for _ in range(40):
    tokens = torch.randint(config.vocab_size, (8, lengths.randint(64, 1024))).cuda()
    optimizer.zero_grad()
    model(tokens, labels=tokens).loss.backward()
    optimizer.step()
    copy = copy.clone()
assert torch.equal(copy.cpu(), original)
print(json.dumps({"peak_live_bytes": torch.cuda.max_memory_allocated()}))
