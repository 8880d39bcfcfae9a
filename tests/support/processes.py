"""Starting processes, and waiting for them.

Most waits have no limit of their own, since each test has one in pyproject.toml.
"""

import contextlib
import os
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

DEVELOPERS_VARIABLES = (
    *("POOL_", "GROWTH_MODE", "VRAMPOOL_RUN", "SIMGPU_", "LD_PRELOAD"),
    *("RANK", "SLURM_", "CUDA_VISIBLE_DEVICES"),
    *("PYTORCH_", "TF_", "XLA_", "JAX_"),
)


def clean_environment(settings):
    """Ours with these settings in place of the developer's. None unsets one."""
    kept = {
        k: v for k, v in os.environ.items() if not k.startswith(DEVELOPERS_VARIABLES)
    }
    return {k: str(v) for k, v in {**kept, **settings}.items() if v is not None}


@contextlib.contextmanager
def started(args, **options):
    """A process with pipes, which is killed if it outlives the block."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(list(map(str, args)), **{**pipes, **options}) as process:
        try:
            yield process
        finally:
            process.kill()


@contextlib.contextmanager
def thread_pool(count):
    """Does not wait for its threads, which a hung process may be blocking."""
    threads = ThreadPoolExecutor(count)
    try:
        yield threads
    finally:
        threads.shutdown(wait=False, cancel_futures=True)


def wait_for(condition):
    while not condition():
        time.sleep(0.01)
