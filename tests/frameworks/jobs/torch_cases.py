"""Small PyTorch jobs, named by the first argument. Each prints lines of JSON."""

import contextlib
import ctypes
import json
import os
import select
import subprocess
import sys
import time
from pathlib import Path

import torch

MIB = 1 << 20
GIB = 1 << 30
HELD = 1  # Of enum simgpu_pace.


def say(**fields):
    print(json.dumps(fields), flush=True)


def tensor(size):
    return torch.empty(size, dtype=torch.uint8, device="cuda")


def is_told_to_go(timeout=None):
    return bool(select.select([sys.stdin], [], [], timeout)[0])


def card_peak():
    peak = ctypes.CDLL("libcuda.so.1").simgpu_peak_used_bytes
    peak.restype = ctypes.c_uint64
    return peak(0)


def other_library_malloc(size, loader=ctypes.CDLL):
    pointer = ctypes.c_void_p()
    runtime = loader(None)
    status = runtime.cudaMalloc(ctypes.byref(pointer), ctypes.c_size_t(size))
    runtime.cudaGetLastError()
    return status


def fill():
    kept = []
    with contextlib.suppress(torch.OutOfMemoryError):
        while True:
            kept.append(tensor(64 * MIB))
    say(got=len(kept) * 64 * MIB, total=torch.cuda.mem_get_info()[1], card=card_peak())


def own_fraction():
    torch.cuda.set_per_process_memory_fraction(0.5)
    fill()


def recover():
    """On 8 GiB, the second tensor fits only once the cache has been flushed."""
    tensor(4 * GIB)
    tensor(6 * GIB)
    say(retries=torch.cuda.memory_stats()["num_alloc_retries"])


def statistics():
    def look():
        say(
            live=torch.cuda.memory_allocated(),
            peak=torch.cuda.max_memory_allocated(),
            held=torch.cuda.memory_reserved(),
            free=torch.cuda.mem_get_info()[0],
        )

    kept = tensor(GIB)
    tensor(2 * GIB)
    look()
    torch.cuda.reset_peak_memory_stats()
    torch.cuda.empty_cache()
    look()
    del kept


def convolution_search():
    torch.backends.cudnn.benchmark = True
    layer = torch.nn.Conv2d(16, 32, 3).cuda()
    layer(torch.randn(8, 16, 64, 64).cuda()).sum().backward()
    calls = ctypes.CDLL("libcuda.so.1").simgpu_call_count
    say(
        peak=torch.cuda.max_memory_allocated(),
        card=card_peak(),
        probes=calls(b"cuMemAllocManaged"),
    )
    # This looks like a probe at first, but it is a tensor and must be counted.
    size = torch.cuda.mem_get_info()[0]
    before = torch.cuda.memory_allocated()
    everything = tensor(size)
    everything[-1:].copy_(torch.tensor([7]))
    say(missed=before + size - torch.cuda.memory_allocated(), last=int(everything[-1]))


def capture_a_graph():
    source = torch.arange(1000, dtype=torch.float32).cuda()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        copy = source.clone()
        # Long enough for several idle passes and looks into the cache.
        time.sleep(0.7)
        result = copy.clone()
    source.copy_(torch.full((1000,), 5.0))
    graph.replay()
    assert torch.equal(result.cpu(), torch.full((1000,), 5.0))
    return graph


def starve(prelude=""):
    """PyTorch caches 60% of a 10 GiB cap, and another library wants as much."""
    graph = capture_a_graph() if prelude == "graph" else None
    tensor(6 * GIB)
    say(
        is_served=other_library_malloc(11 * GIB) == 0, held=torch.cuda.memory_reserved()
    )
    # The wait for our thread is short, and may run out on a busy machine.
    is_served = any(other_library_malloc(6 * GIB) == 0 for _ in range(20))
    say(is_served=is_served, held=torch.cuda.memory_reserved())
    del graph


def starve_with_the_gil():
    tensor(6 * GIB)
    is_served = other_library_malloc(6 * GIB, ctypes.PyDLL) == 0
    # A late answer to that request would come now.
    time.sleep(0.5)
    say(is_served=is_served, held=torch.cuda.memory_reserved())


def starve_with_work_pending():
    """An emptying would wait for the stream, and so would run its work."""
    kept = tensor(MIB)
    tensor(6 * GIB)
    stream = torch.cuda.Stream()
    handle = ctypes.c_void_p(stream.cuda_stream)
    assert ctypes.CDLL("libcuda.so.1").simgpu_set_pace(handle, HELD) == 0
    with torch.cuda.stream(stream):
        kept.fill_(1)
    is_served = any(other_library_malloc(6 * GIB) == 0 for _ in range(3))
    say(is_served=is_served, is_done=stream.query())
    stream.synchronize()
    ask_repeatedly()


def configure_late(how):
    text = "max_split_size_mb:64"
    if how == "call":
        tensor(MIB)
        torch._C._accelerator_setAllocatorSettings(text)
    else:
        os.environ[how] = text
    tensor(MIB)


def load(library):
    tensor(MIB)
    ctypes.CDLL(library)


def ask_repeatedly():
    say(is_served=any(other_library_malloc(6 * GIB) == 0 for _ in range(20)))


def neighbour():
    tensor(6 * GIB)
    subprocess.run([sys.executable, __file__, "ask_repeatedly"], check=True)
    say(held=torch.cuda.memory_reserved())


def strand():
    """Stranded bytes are the free ones that emptying the cache leaves behind."""
    kept = [tensor(size * MIB) for size in (3, 47, 5, 90, 11, 33, 7)][::2]
    torch.cuda.empty_cache()
    left = torch.cuda.memory_reserved() - torch.cuda.memory_allocated()
    tensor(500 * MIB)
    say(left=left)
    return kept


def cpu_only():
    torch.ones(8).sum()
    say(threads=[path.read_text() for path in Path("/proc/self/task").glob("*/comm")])


def compiled():
    model = torch.compile(torch.nn.Linear(64, 64).cuda(), mode="reduce-overhead")
    for _ in range(4):
        torch.compiler.cudagraph_mark_step_begin()
        model.zero_grad()
        model(torch.randn(8, 64).cuda()).sum().backward()
    calls = ctypes.CDLL("libcuda.so.1").simgpu_call_count
    say(replays=calls(b"cuGraphLaunch"))


def rest(how="blocked"):
    if how == "graph":
        capture_a_graph()
    kept = tensor(GIB)
    tensor(4 * GIB)
    if how == "computing":
        simgpu_held = 1
        ctypes.CDLL("libcuda.so.1").simgpu_set_pace(None, simgpu_held)
        kept.add_(1)
    say(held=torch.cuda.memory_reserved())
    if how == "allocating":
        while not is_told_to_go(0):
            tensor(GIB)
    is_told_to_go()
    say(held=torch.cuda.memory_reserved())


def graph():
    capture_a_graph()
    say(replayed=True)


def expandable_graph():
    graph = capture_a_graph()
    segments = torch.cuda.memory_snapshot(graph.pool())
    say(is_expandable=[segment["is_expandable"] for segment in segments])


def use_cuda_in_worker(number):
    kept = tensor((number + 1) * 100 * MIB)
    return os.getpid(), kept.numel()


def workers():
    """Workers that start CUDA, and then workers of a parent that has."""
    load = torch.utils.data.DataLoader
    for method in "fork", "spawn":
        options = {"num_workers": 2, "multiprocessing_context": method}
        sizes = load(range(2), None, collate_fn=use_cuda_in_worker, **options)
        say(workers=list(sizes))

    rows = torch.arange(64.0).view(16, 4)
    for _ in range(20):
        tensor(GIB)
        batches = [b.cuda() for b in load(rows, 4, num_workers=2, pin_memory=True)]
        assert torch.equal(torch.cat([batch.cpu() for batch in batches]), rows)
    say(parent=os.getpid())


if __name__ == "__main__":
    kept_until_exit = globals()[sys.argv[1]](*sys.argv[2:])
