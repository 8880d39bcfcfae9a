"""PyTorch jobs for a 2 GiB card, whose pages move or go back while they run.

The first argument names one. Simulated kernels do not compute, so data is planted
and checked with copies. Each job prints one line of JSON.
"""

import ctypes
import json
import os
import random
import struct
import sys
import threading
import time

import torch

MIB = 1 << 20
PACE_HELD = 1

driver = ctypes.CDLL("libcuda.so.1")
driver.simgpu_used_bytes.restype = ctypes.c_uint64
driver.simgpu_memory_call_count.restype = ctypes.c_uint64
program = ctypes.CDLL(None)


def card_mib(device=0):
    return driver.simgpu_used_bytes(device) // MIB


def wait_for_card(most_mib, device=0):
    deadline = time.monotonic() + 120
    while card_mib(device) > most_mib:
        assert time.monotonic() < deadline, f"{card_mib(device)} MiB are still held"
        time.sleep(0.01)


def empty(mib, device="cuda"):
    return torch.empty(int(mib * MIB), dtype=torch.uint8, device=device)


def samples(tensor):
    """Both ends, and places between, which lie on other pages."""
    last = len(tensor) - 32
    return [tensor[at : at + 32] for at in (0, last // 3, last // 3 * 2, last)]


def plant(tensor, value):
    for sample in samples(tensor):
        sample.copy_(torch.full((32,), value, dtype=torch.uint8))
    return tensor


def check(tensor, value):
    assert {byte for part in samples(tensor) for byte in part.tolist()} == {value}


def strand(device="cuda"):
    """Returns a tensor of 24 MiB that keeps a segment of 1,400 MiB alive."""
    empty(1400, device)
    return plant(empty(24, device), 1)


def take_the_rest(device="cuda"):
    """This fits only on pages from inside the stranded segment."""
    return plant(empty(1700, device), 2)


def is_refused(function, *arguments):
    try:
        function(*arguments)
    except torch.cuda.OutOfMemoryError:
        return True
    return False


def rescue():
    small, large = strand(), take_the_rest()
    check(small, 1)
    check(large, 2)
    del large
    check(plant(empty(1300), 3), 3)
    check(small, 1)
    return {"peak_reserved": torch.cuda.max_memory_reserved() // MIB}


def regrow():
    small = strand()
    free_before = torch.cuda.mem_get_info()[0]
    wait_for_card(24)
    free_change = torch.cuda.mem_get_info()[0] - free_before
    check(plant(empty(1300), 3), 3)
    check(small, 1)
    return {"free_change": free_change}


def snapshot():
    torch.cuda.memory._record_memory_history(stacks="python")
    small, large = strand(), take_the_rest()
    taken = torch.cuda.memory._snapshot()
    check(small, 1)
    check(large, 2)
    events = [e for e in taken["device_traces"][0] if e["action"] == "alloc"]
    return {
        "segments": sorted(s["total_size"] // MIB for s in taken["segments"]),
        "allocated": [event["size"] // MIB for event in events],
        "functions": [event["frames"][1]["name"] for event in events],
    }


def profiler():
    with torch.autograd.profiler.profile(profile_memory=True) as profile:
        small, large = strand(), take_the_rest()
    check(small, 1)
    check(large, 2)
    events = [e for e in profile.function_events if e.name == "aten::empty"]
    sizes = (event.self_device_memory_usage // MIB for event in events)
    return {"allocated": [size for size in sizes if size]}


def refusals(route):
    """PyTorch has a free block for the tensor, but the card has no pages for it."""
    ask = {
        "tensor": empty,
        "raw": lambda mib: torch.cuda.caching_allocator_alloc(mib * MIB),
    }[route]
    small, large = strand(), take_the_rest()
    observed = []
    torch._C._cuda_attach_out_of_memory_observer(lambda *_: observed.append(None))
    before = torch.cuda.memory_allocated()
    texts = []
    for _ in range(100):
        try:
            ask(1000)
        except torch.cuda.OutOfMemoryError as error:
            texts.append(str(error))
    leaked = torch.cuda.memory_allocated() - before
    check(small, 1)
    check(large, 2)
    del large
    check(plant(empty(1000), 3), 3)
    del small
    torch.cuda.empty_cache()
    return {
        "errors": sum("Tried to allocate 1000.00 MiB" in text for text in texts),
        "observed": len(observed),
        "counted": torch.cuda.memory_stats()["num_ooms"],
        "leaked": leaked,
        "card": card_mib(),
    }


def capture_copies(source):
    """The graph goes on using `scratch`, which PyTorch counts as free."""
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        scratch = source.clone()
        result = scratch.clone()
        del scratch
    return graph, result


def check_replay(graph, source, result, value):
    plant(source, value)
    graph.replay()
    check(result, value)


def graph_under_pressure():
    small, source = strand(), empty(300)
    graph, result = capture_copies(source)
    kept = []
    while not is_refused(lambda: kept.append(plant(empty(50), 2))):
        pass
    check_replay(graph, source, result, 5)
    for tensor in kept:
        check(tensor, 2)
    check(small, 1)
    return {"kept": 50 * len(kept)}


def graph_at_idle():
    small, source = strand(), empty(40)
    graph, result = capture_copies(source)
    wait_for_card(24 + 3 * 40 + 4)
    check_replay(graph, source, result, 5)
    check(small, 1)
    return {"card": card_mib()}


def graph_by_hand():
    """No capture is made. The graph fills a tensor, which is then freed."""
    small, target = strand(), empty(40)
    context, graph, node, runnable = (ctypes.c_void_p() for _ in range(4))
    address, pitch, value, element_size = target.data_ptr(), 0, 9, 1
    fill = struct.pack("QQIIQQ", address, pitch, value, element_size, len(target), 1)
    none = ctypes.c_size_t(0)
    statuses = [
        driver.cuCtxGetCurrent(ctypes.byref(context)),
        driver.cuGraphCreate(ctypes.byref(graph), 0),
        driver.cuGraphAddMemsetNode(
            ctypes.byref(node), graph, None, none, fill, context
        ),
        driver.cuGraphInstantiateWithFlags(ctypes.byref(runnable), graph, none),
    ]
    del target
    wait_for_card(24 + 40)
    statuses += [driver.cuGraphLaunch(runnable, None), driver.cuCtxSynchronize()]
    check(empty(40), 9)
    check(small, 1)
    return {"statuses": statuses}


def refusal_in_capture():
    small, large, source = strand(), take_the_rest(), empty(24)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        was_refused = is_refused(empty, 1000)
        result = source.clone()
    check_replay(graph, source, result, 5)
    check(small, 1)
    check(large, 2)
    return {"was_refused": was_refused}


def compiled():
    small = strand()
    model = torch.compile(torch.nn.Linear(1024, 1024).cuda(), mode="reduce-overhead")
    weights = model.weight.detach().cpu()
    for rows in (256, 256, 256, 256, 512, 512, 512, 256, 512):
        torch.compiler.cudagraph_mark_step_begin()
        model.zero_grad()
        model(torch.randn(rows, 1024).cuda()).sum().backward()
        empty(1300)
        wait_for_card(500)
    assert torch.equal(model.weight.detach().cpu(), weights)
    check(small, 1)
    return {"replays": driver.simgpu_call_count(b"cuGraphLaunch")}


def mem_pool():
    pool = torch.cuda.MemPool()
    with torch.cuda.use_mem_pool(pool):
        small = strand()
    check(take_the_rest(), 2)
    with torch.cuda.use_mem_pool(pool):
        again = plant(empty(1000), 3)
    check(small, 1)
    check(again, 3)
    segments = torch.cuda.memory_snapshot()
    own = [s for s in segments if s["segment_pool_id"] == pool.id]
    return {"segments": [segment["total_size"] // MIB for segment in own]}


def record_stream():
    """A copy from a freed tensor is still queued when its pages are wanted."""
    small, result, source = strand(), empty(40), plant(empty(1000), 6)
    side = torch.cuda.Stream()
    torch.cuda.synchronize()
    driver.simgpu_set_pace(ctypes.c_void_p(side.cuda_stream), PACE_HELD)
    with torch.cuda.stream(side):
        result.copy_(source[-40 * MIB :])
    source.record_stream(side)
    del source
    # Unlike PyTorch, this caller does not wait for the stream before it asks again.
    address = ctypes.c_void_p()
    status = program.cudaMalloc(ctypes.byref(address), ctypes.c_size_t(1900 * MIB))
    side.synchronize()
    check(small, 1)
    return {"status": status, "copied": result[-32:].tolist()}


def other_library():
    """It takes the pages that PyTorch counts as its own free memory."""
    small = strand()
    address = ctypes.c_void_p()
    status = program.cudaMalloc(ctypes.byref(address), ctypes.c_size_t(1500 * MIB))
    was_refused = is_refused(empty, 1300)
    program.cudaFree(address)
    check(plant(empty(1300), 3), 3)
    check(small, 1)
    return {"status": status, "was_refused": was_refused}


def read_shared(inbox, outbox):
    shared = inbox.get()
    check(shared, 1)
    outbox.put(None)
    inbox.get()
    check(shared, 1)
    plant(shared, 4)
    torch.cuda.synchronize()


def share():
    """The segment has lost pages before it is shared, and must lose none after."""
    context = torch.multiprocessing.get_context("spawn")
    there, back = context.Queue(), context.Queue()
    reader = context.Process(target=read_shared, args=(there, back))
    reader.start()
    small = strand()
    check(take_the_rest(), 2)
    there.put(small)
    back.get(timeout=300)
    was_refused = is_refused(take_the_rest)
    there.put(None)
    reader.join()
    assert reader.exitcode == 0
    check(small, 4)
    return {"was_refused": was_refused}


def address_range():
    small = strand()
    wait_for_card(24)
    base, size = ctypes.c_uint64(), ctypes.c_size_t()
    find_range = driver.cuMemGetAddressRange_v2
    address = ctypes.c_uint64(small.data_ptr())
    assert find_range(ctypes.byref(base), ctypes.byref(size), address) == 0
    time.sleep(0.5)
    last = ctypes.c_uint64(base.value + size.value - 1)
    status = driver.cuMemcpyDtoH_v2(ctypes.create_string_buffer(1), last, 1)
    return {"size": size.value // MIB, "card": card_mib(), "status": status}


def two_cards():
    """A peer's copy is still queued when the source's pages are wanted."""
    smalls = [strand(f"cuda:{device}") for device in range(2)]
    result, source = empty(40, "cuda:1"), plant(empty(40, "cuda:0"), 6)
    result.copy_(source, non_blocking=True)
    del source
    larges = [take_the_rest(f"cuda:{device}") for device in range(2)]
    check(result, 6)
    larges[1].copy_(plant(larges[0], 7))
    check(larges[1], 7)
    del larges
    wait_for_card(24, 0)
    wait_for_card(24 + 40, 1)
    for small in smalls:
        check(small, 1)
    return {"cards": [card_mib(0), card_mib(1)]}


def data_loader():
    small = strand()
    rows = torch.randint(256, (16, 4 * MIB), dtype=torch.uint8)
    options = {"batch_size": 4, "num_workers": 2, "pin_memory": True}
    batch_count = 0
    for _ in range(3):
        check(take_the_rest(), 2)
        loader = torch.utils.data.DataLoader(rows, **options)
        batches = [batch.cuda(non_blocking=True) for batch in loader]
        check(plant(empty(1200), 3), 3)
        assert torch.equal(torch.cat([batch.cpu() for batch in batches]), rows)
        batch_count += len(batches)
    check(small, 1)
    return {"batches": batch_count}


def take_random_steps(seed, outcomes):
    chance, live, refused = random.Random(seed), [], 0
    with torch.cuda.stream(torch.cuda.Stream()):
        for step in range(2000):
            if len(live) > 30 or (live and chance.random() < 0.45):
                check(*live.pop(chance.randrange(len(live))))
                continue
            try:
                size = 2 ** chance.uniform(-4, 9.5)
                live.append((plant(empty(size), step % 256), step % 256))
            except torch.cuda.OutOfMemoryError:
                refused += 1
            if step % 500 == seed:
                time.sleep(0.1)
        for entry in live:
            check(*entry)
    outcomes.append(refused)


def random_threads():
    outcomes = []
    threads = [
        threading.Thread(target=take_random_steps, args=(seed, outcomes))
        for seed in range(3)
    ]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    torch.cuda.empty_cache()
    return {
        "finished": len(outcomes),
        "refused": sum(outcomes),
        "allocated": torch.cuda.memory_allocated(),
        "card": card_mib(),
    }


def churn():
    """Two tensors take turns on the same pages, step after step."""
    small = strand()
    keeper = torch.cuda.Stream()
    with torch.cuda.stream(keeper):
        other = strand()
    for _ in range(40):
        check(plant(empty(1300), 2), 2)
        with torch.cuda.stream(keeper):
            check(plant(empty(1300), 3), 3)
    check(small, 1)
    check(other, 1)
    return {}


def settle():
    churn()
    for _ in range(1000):
        empty(1)
    return {}


def steady():
    """Trains on a card with room, and describes the allocator at the end."""
    with torch.device("cuda"):
        layer = torch.nn.TransformerEncoderLayer(256, 4, batch_first=True)
        model = torch.nn.TransformerEncoder(layer, 4, enable_nested_tensor=False)
    optimizer = torch.optim.AdamW(model.parameters())
    calls = []
    for length in (40, 200, 90, 310, 17, 256, 256, 256, 256, 256, 256):
        before = driver.simgpu_memory_call_count() + driver.simgpu_wait_call_count()
        optimizer.zero_grad()
        model(torch.empty(16, length, 256, device="cuda")).sum().backward()
        optimizer.step()
        after = driver.simgpu_memory_call_count() + driver.simgpu_wait_call_count()
        calls.append(after - before)
        if len(calls) == 5:
            # This makes it flush its cache, and gives idle passes their chance.
            empty(1800)
            time.sleep(0.3)
    layout = [
        [(block["size"], block["state"]) for block in segment["blocks"]]
        for segment in torch.cuda.memory_snapshot()
    ]
    return {
        "statistics": torch.cuda.memory_stats(),
        "layout": sorted(layout),
        "last_calls": calls[-3:],
    }


def fits():
    return {"fits": not is_refused(rescue)}


if __name__ == "__main__":
    os.write(1, json.dumps(globals()[sys.argv[1]](*sys.argv[2:])).encode() + b"\n")
