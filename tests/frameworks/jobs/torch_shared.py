"""PyTorch jobs of several processes, named by the first argument."""

import json
import os
import sys
import tempfile

import torch
import torch.distributed as distributed
import torch.multiprocessing as multiprocessing

ELEMENTS = 3 << 20


def say(**fields):
    """One write, since the ranks share a pipe."""
    os.write(1, f"{json.dumps(fields)}\n".encode())


def ramp(start):
    return torch.arange(start, start + ELEMENTS, dtype=torch.int32)


def read_and_overwrite(inbox, outbox):
    shared = inbox.get()
    is_same = torch.equal(shared.cpu(), ramp(1))
    shared.copy_(ramp(2))
    torch.cuda.synchronize()
    del shared
    outbox.put(is_same)


def share():
    """The last write is still queued when the tensor is sent."""
    context = multiprocessing.get_context("spawn")
    there, back = context.SimpleQueue(), context.SimpleQueue()
    reader = context.Process(target=read_and_overwrite, args=(there, back))
    reader.start()
    source = ramp(1).cuda()
    shared = torch.empty_like(source)
    shared.copy_(source)
    there.put(shared)
    reader.join()
    assert reader.exitcode == 0
    say(was_read=back.get(), was_written=torch.equal(shared.cpu(), ramp(2)))


def share_with_a_plain_reader():
    preloads = os.environ["LD_PRELOAD"].replace(":", " ").split()
    others = [path for path in preloads if "libvrampool" not in path]
    os.environ["LD_PRELOAD"] = ":".join(others)
    share()


def train_on_rank(rank, folder):
    torch.cuda.set_device(rank)
    distributed.init_process_group(
        "nccl", init_method=f"file://{folder}/store", rank=rank, world_size=2
    )
    model = torch.nn.Sequential(*(torch.nn.Linear(512, 512) for _ in range(4))).cuda()
    parallel = torch.nn.parallel.DistributedDataParallel(
        model, bucket_cap_mb=2, gradient_as_bucket_view=True
    )
    optimizer = torch.optim.AdamW(parallel.parameters())
    for step in range(4):
        # Kernels do not compute, so what is planted here is what gets summed.
        for each in model.parameters() if step == 3 else []:
            each.grad.copy_(torch.full(each.shape, rank + 1.0))
        parallel(torch.randn(32, 512).cuda()).square().mean().backward()
        optimizer.step()

    gradients = torch.cat([each.grad.cpu().flatten() for each in model.parameters()])
    distributed.barrier(device_ids=[rank])
    say(rank=rank, gradients=gradients.unique().tolist())
    distributed.destroy_process_group()


def train():
    with tempfile.TemporaryDirectory() as folder:
        multiprocessing.spawn(train_on_rank, (folder,), nprocs=2)


if __name__ == "__main__":
    globals()[sys.argv[1]]()
