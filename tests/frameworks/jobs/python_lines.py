"""Reports tensors as PyTorch does, from any CPython, with no framework.

ctypes drops the GIL for each call. A case names the line that it expects, from
the interpreter's own frames, and has a sample logged while its tensor is live.
"""

import asyncio
import ctypes
import json
import os
import sys
import threading

MIB = 1 << 20
ADDRESS = 1 << 45
REPORT_SYMBOL = "_ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE"
TYPE_CUDA = 1

cuda = ctypes.CDLL("libcuda.so.1")
process = ctypes.CDLL(None)
report = process[REPORT_SYMBOL]
report.argtypes = [ctypes.c_int64] * 4 + [ctypes.c_int]
report.restype = None


def start_device(ordinal):
    context, block = ctypes.c_void_p(), ctypes.c_void_p()
    assert cuda.cuInit(0) == 0
    assert cuda.cuDevicePrimaryCtxRetain(ctypes.byref(context), ordinal) == 0
    assert cuda.cuCtxSetCurrent(context) == 0
    assert cuda.cuMemAlloc_v2(ctypes.byref(block), ctypes.c_size_t(MIB)) == 0


def define(path, source, **names):
    """Runs source as if it were in a file at that path."""
    names = {**globals(), **names}
    exec(compile(source, path, "exec"), names)
    return names


def tensor_in_torch(size=MIB, address=ADDRESS, device=0):
    report(address, size, 0, 0, TYPE_CUDA | device << 8)


def expect_in_torch(depth=1):
    frame = sys._getframe(depth)
    tensor()
    process.vrampool_write_report()
    tensor(-MIB)
    code = frame.f_code
    print(json.dumps([code.co_filename, frame.f_lineno, code.co_name]), flush=True)


def moved(function, path):
    function.__code__ = function.__code__.replace(co_filename=path)
    return function


tensor = moved(tensor_in_torch, "/venv/site-packages/torch/tensor.py")
expect = moved(expect_in_torch, "/venv/site-packages/torch/expect.py")


def generator():
    yield expect()
    yield expect()


async def coroutine():
    await asyncio.sleep(0)
    expect()


def recurse(depth):
    return recurse(depth - 1) if depth else expect()


class Built:
    def __init__(self):
        expect()

    def __del__(self):
        expect()


def traced(frame, event, argument):
    return traced


def shapes():
    expect()
    list(generator())
    asyncio.run(coroutine())
    recurse(800)
    [expect() for _ in range(2)]
    max(
        0,
        len([expect()]),
    )
    # The interpreter rewrites a call that it has made often.
    for _ in range(40):
        Built()
    try:
        raise KeyError
    except KeyError:
        expect()
    thread = threading.Thread(target=lambda: expect())
    thread.start()
    thread.join()
    sys.settrace(traced)
    recurse(1)
    assert sys.gettrace() is traced
    sys.settrace(None)

    for path in ["<stdin>", "<string>", "/é/ü.py", "/数/据.py", "/🙂.py", '/a"\n.py']:
        define(path, "def größe(): expect()\ngröße()")
    long_jumps = "x = 0\n" * 300 + "\n" * 70000 + "while x < 2:\n expect()\n x += 1"
    define("/long.py", long_jumps)
    # Each code object is freed, and the next one gets its address.
    for i in range(60):
        define(f"/cell{i % 3}.py", "\n" * (i // 3) + "expect()")


def libraries():
    standard = os.path.join(os.path.dirname(os.__file__), "made_up.py")
    helper = define(standard, "def helper(size, address): tensor(size, address)")
    source = "def layer(size, address):\n helper(size, address)"
    layer = define("/venv/dist-packages/nets/layer.py", source, **helper)["layer"]
    define("/a/train.py", "layer(4 * MIB, ADDRESS)", layer=layer)
    define("/b/train.py", "tensor(3 * MIB, 2 * ADDRESS)")
    thread = threading.Thread(target=layer, args=(2 * MIB, 3 * ADDRESS))
    thread.start()
    thread.join()


def many_lines(count, device_count):
    path = "/" + "long/" * 200 + "\x1b.py"
    for device in range(int(device_count)):
        start_device(device)
        for i in range(int(count)):
            call = f"tensor(512, {ADDRESS * (1 + device) + 512 * i}, {device})"
            define(path, "\n" * i + call)
    print(flush=True)
    sys.stdin.readline()


def daemons():
    """Python frees these threads' frames while they are reporting tensors."""

    def spin(address, depth=300):
        if not depth:
            tensor(8 * MIB, address + MIB)
            has_begun.release()
        while not depth:
            tensor(MIB, address)
            tensor(-MIB, address)
        spin(address, depth - 1)

    has_begun = threading.Semaphore(0)
    for i in range(1, 5):
        threading.Thread(target=spin, args=(i * ADDRESS,), daemon=True).start()
    for _ in range(4):
        has_begun.acquire()


start_device(0)
globals()[sys.argv[1]](*sys.argv[2:])
