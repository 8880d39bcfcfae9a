"""PyTorch jobs for POOL_STACKS. A comment names each line that a test looks for."""

import contextlib
import json
import random
import sys
import threading

import torch
from torch import nn
from torch.utils.checkpoint import checkpoint

MIB = 1 << 20
WIDTH = 1024


def tensor(mib):
    return torch.empty(mib * MIB, dtype=torch.uint8, device="cuda")  # tensor


def network(depth=2):
    layers = [
        f() for _ in range(depth) for f in (lambda: nn.Linear(WIDTH, WIDTH), nn.GELU)
    ]
    return nn.Sequential(*layers).cuda()  # weights


def train(after_step, steps=40):
    model = network()
    optimizer = torch.optim.AdamW(model.parameters())
    lengths = random.Random(0)
    for _ in range(steps):
        rows = torch.empty(lengths.randint(512, 8192), WIDTH, device="cuda")
        optimizer.zero_grad()
        output = model(rows)  # forward
        output.sum().backward()  # backward
        optimizer.step()  # optimizer
        after_step(output)


def healthy():
    train(lambda output: None)


def kept_tensors():
    kept = []
    train(lambda output: kept.append(output[:512].detach().clone()))  # kept


def kept_graphs():
    """It makes no tensor outside a module, and ends when the card is full."""
    model, loss_of = network(), nn.MSELoss()
    rows = torch.empty(2048, WIDTH, device="cuda")
    total = 0
    with contextlib.suppress(torch.OutOfMemoryError):
        while True:
            total += loss_of(model(rows), rows)  # graphs


def no_model():
    kept = [tensor(2) for _ in range(40)]
    del kept


def given_back():
    kept = []
    train(lambda output: kept.append(tensor(4)))
    kept.clear()
    train(lambda output: None, steps=10)


def too_deep():
    with contextlib.suppress(torch.OutOfMemoryError):
        network(40)(torch.empty(8192, WIDTH, device="cuda"))  # deep


def too_large():
    with contextlib.suppress(torch.OutOfMemoryError), torch.device("cuda"):
        nn.Sequential(*[nn.Linear(2048, 2048) for _ in range(200)])


def refused_pages():
    """Under elastic, the last tensor lands on absent pages that it cannot have."""
    tensor(1400)
    small = tensor(24)
    large = tensor(1700)
    with contextlib.suppress(torch.OutOfMemoryError):
        torch.empty(1300 * MIB, dtype=torch.uint8, device="cuda")  # refused
    del small, large


class Recomputed(torch.autograd.Function):
    @staticmethod
    def forward(context, rows):
        return rows.clone()

    @staticmethod
    def backward(context, gradient):
        KEPT.append(torch.empty(40 * MIB, device="cuda"))  # own_backward
        return gradient


def backward_passes():
    first, second = network(), network(3)
    rows = torch.empty(64, WIDTH, device="cuda", requires_grad=True)
    output = second(rows)
    gradient = torch.ones_like(output)
    loss = checkpoint(first, Recomputed.apply(rows), use_reentrant=False).sum()
    thread = threading.Thread(target=lambda: loss.backward())  # waiting
    thread.start()
    thread.join()
    output.backward(gradient)
    KEPT.extend([first, second])


def compiled():
    model = torch.compile(network(), backend="aot_eager")
    KEPT.append(model(torch.empty(8192, WIDTH, device="cuda")))  # compiled


def with_history():
    """The job's own history, profiler, tracer and workers are as without us."""
    torch.cuda.memory._record_memory_history(stacks="python")
    calls = []
    sys.setprofile(lambda frame, event, argument: calls.append(event))
    KEPT.append(tensor(8))
    sys.setprofile(None)
    loader = torch.utils.data.DataLoader(range(8), num_workers=2)
    KEPT.extend(batch.cuda() for batch in loader)
    (trace,) = torch.cuda.memory._snapshot()["device_traces"]
    made = [e["frames"][0]["line"] for e in trace if e["action"] == "alloc"]
    print(json.dumps({"history": made, "calls": calls}))


KEPT = []
globals()[sys.argv[1]]()
print(json.dumps({"peak_bytes": torch.cuda.max_memory_allocated()}))
