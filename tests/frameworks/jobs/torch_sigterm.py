"""PyTorch jobs that SIGTERM ends, named by the first argument."""

import asyncio
import faulthandler
import json
import os
import signal
import sys

import torch

MIB = 1 << 20


def tensor(size):
    return torch.empty(size, dtype=torch.uint8, device="cuda")


def default():
    os.kill(os.getpid(), signal.SIGTERM)


def server():
    """As uvicorn does: it shuts down, restores the default and raises it again."""

    async def serve():
        stopped = asyncio.Event()
        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, stopped.set)
        default()
        await stopped.wait()

    asyncio.run(serve())
    signal.raise_signal(signal.SIGTERM)


def chained():
    """As absl does: it prints the stacks, and passes the signal on."""
    faulthandler.register(signal.SIGTERM, chain=True)
    default()


def workers():
    batches = iter(torch.utils.data.DataLoader(range(8), num_workers=1))
    next(batches)
    (worker,) = batches._workers
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    worker.terminate()
    worker.join()
    assert worker.exitcode == 0  # Its own handler's answer to its parent.
    default()


kept = tensor(64 * MIB)
tensor(256 * MIB)
print(json.dumps(signal.getsignal(signal.SIGTERM) == signal.SIG_DFL), flush=True)
globals()[sys.argv[1]]()
