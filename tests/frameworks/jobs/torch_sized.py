"""Trains a model of `transformers`, to see which card it fits.

usage: torch_sized.py fixed|variable|mixed [snapshot|profile FILE]
It exits with 3 if it runs out of memory.
"""

import contextlib
import random
import sys

import torch
from transformers import GPT2Config, GPT2LMHeadModel, LlamaConfig, LlamaForCausalLM


def llama():
    sizes = {"hidden_size": 512, "intermediate_size": 1408}
    return LlamaForCausalLM(
        LlamaConfig(**sizes, num_hidden_layers=4, num_attention_heads=8)
    )


def gpt2():
    return GPT2LMHeadModel(GPT2Config(n_layer=4))


def train(kind):
    with torch.device("cuda"):
        model = gpt2() if kind == "fixed" else llama()
    if kind == "mixed":
        model.gradient_checkpointing_enable()
    optimizer = torch.optim.AdamW(model.parameters())
    lengths = random.Random(1)

    def loss(batch):
        length = 500 if kind == "fixed" else lengths.randint(64, 1024)
        tokens = torch.randint(model.config.vocab_size, (batch, length)).cuda()
        # Without a whole mask, the model branches on values that it reads from
        # the device, which simulated kernels do not compute.
        mask = torch.ones(batch, 1, length, length, dtype=torch.bool, device="cuda")
        return model(tokens, labels=tokens, attention_mask=mask, use_cache=False).loss

    for step in range(4 if kind == "fixed" else 16):
        optimizer.zero_grad()
        loss(8).backward()
        optimizer.step()
        if kind == "mixed" and step % 5 == 4:
            with torch.no_grad():
                loss(12)
            torch.cuda.empty_cache()


@contextlib.contextmanager
def recording(form=None, path=None):
    if form == "profile":
        activities = [torch.profiler.ProfilerActivity.CPU]
        with torch.profiler.profile(activities=activities, profile_memory=True) as run:
            yield
        run.export_chrome_trace(path)
    elif form == "snapshot":
        torch.cuda.memory._record_memory_history(context=None)
        yield
        torch.cuda.memory._dump_snapshot(path)
    else:
        yield


try:
    with recording(*sys.argv[2:]):
        train(sys.argv[1])
except torch.OutOfMemoryError:
    sys.exit(3)
