"""The few CUDA calls that a trial's script needs. A refusal ends the script."""

import ctypes
import json
import os
import sys
import time
from ctypes import byref, c_size_t, c_void_p

MIB = 1 << 20
OUT_OF_MEMORY = 2
RELAXED_CAPTURE = 2

cuda = ctypes.CDLL(None)


def check(result):
    if result == OUT_OF_MEMORY:
        sys.exit("out of memory")
    assert result == 0, result


def allocate(call, mib, *rest):
    block = c_void_p()
    check(call(byref(block), c_size_t(int(mib * MIB)), *rest))
    return block


def take(mib):
    return allocate(cuda.cudaMalloc, mib)


def take_ordered(mib):
    return allocate(cuda.cudaMallocAsync, mib, None)


def take_managed(mib):
    return allocate(cuda.cudaMallocManaged, mib, 1)


def take_with_gil(mib):
    """As most extensions do. vrampool cannot then call into Python."""
    return allocate(ctypes.PyDLL(None).cudaMalloc, mib)


def try_to_take(mib):
    return cuda.cudaMalloc(byref(c_void_p()), c_size_t(mib * MIB)) == 0


def give(*blocks):
    for block in blocks:
        check(cuda.cudaFree(block))


def give_ordered(*blocks):
    for block in blocks:
        check(cuda.cudaFreeAsync(block, None))


def synchronise():
    check(cuda.cudaDeviceSynchronize())


def use_device(number):
    check(cuda.cudaSetDevice(number))


def new_stream():
    stream = c_void_p()
    check(cuda.cudaStreamCreateWithFlags(byref(stream), 1))
    return stream


def begin_capture():
    check(cuda.cudaStreamBeginCapture(new_stream(), RELAXED_CAPTURE))


def queue_work(seconds):
    """Whoever first waits for the device spends that long."""
    microseconds = c_void_p(int(seconds * 1e6))
    check(cuda.cudaLaunchHostFunc(new_stream(), cuda.usleep, microseconds))


def write_sample():
    time.sleep(0.002)  # A log's times are in milliseconds.
    assert cuda.vrampool_write_report() == 0


def await_cache(framework):
    """Waits until vrampool has read that all of the framework's cache is free."""
    while True:
        write_sample()
        with open(os.environ["POOL_LOG"]) as log:
            (device,) = json.loads(log.readlines()[-1])["devices"]
        for inside in device["frameworks"]:
            if inside["name"] == framework and inside["live_bytes"] == 0:
                return
