"""Needs more than a card of 1 GiB has. The first argument names the case."""

import json
import sys

import torch

MIB = 1 << 20
STRIDE = 2 * MIB


def say(**facts):
    print(json.dumps(facts), flush=True)


def empty(mib):
    return torch.empty(mib * MIB, dtype=torch.uint8, device="cuda")


def marks(tensor, value):
    return [(at, (value + at // STRIDE) % 256) for at in range(0, len(tensor), STRIDE)]


def marked(mib, value):
    tensor = empty(mib)
    for at, mark in marks(tensor, value):
        tensor[at : at + 1].copy_(torch.tensor([mark], dtype=torch.uint8))
    return tensor


def is_intact(tensor, value):
    return all(int(tensor[at]) == mark for at, mark in marks(tensor, value))


def fits(mib):
    try:
        empty(mib)
    except torch.OutOfMemoryError:
        return False
    return True


def segment():
    """The cache is emptied before a spill, and a refusal does not end the job."""
    empty(300)
    kept = marked(800, 1)
    refused = not fits(800)
    retries = torch.cuda.memory_stats()["num_alloc_retries"]
    spilled = marked(400, 2)
    say(
        refused=refused,
        retries=torch.cuda.memory_stats()["num_alloc_retries"] - retries,
        free=torch.cuda.mem_get_info()[0],
        intact=is_intact(kept, 1) and is_intact(spilled, 2),
    )


def take_a_segments_pages():
    """Leaves a free block of 600 MiB in the cache, most of it without pages."""
    empty(620)
    holder = empty(20)
    return holder, marked(900, 3)


def absent_pages():
    _, large = take_a_segments_pages()
    reserved = torch.cuda.memory_reserved()
    tensor = marked(300, 4)
    say(
        new_segments=torch.cuda.memory_reserved() - reserved,
        intact=is_intact(large, 3) and is_intact(tensor, 4),
    )


def capture():
    """PyTorch asks only once here."""
    kept = marked(900, 5)
    result = empty(1)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        between = empty(300)
        between[-MIB:].copy_(kept[STRIDE : STRIDE + MIB])
        result.copy_(between[-MIB:])
    graph.replay()
    say(intact=int(result[0]) == 6)


def search():
    """cuDNN has an engine whose workspace fits only in the pageless block."""
    torch.backends.cudnn.benchmark = True
    layer = torch.nn.Conv2d(16, 32, 3).cuda()
    image = torch.empty(1, 16, 8, 8, device="cuda")
    _kept = take_a_segments_pages()
    layer(image)
    say(errors=torch.cuda.memory_stats()["num_ooms"])


if __name__ == "__main__":
    globals()[sys.argv[1]]()
