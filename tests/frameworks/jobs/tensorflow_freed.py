"""TensorFlow frees 1 GiB beside a tensor that stays. The argument says what follows."""

import ctypes
import json
import sys
import time

import numpy as np
import tensorflow as tf

MIB = 1 << 20

driver = ctypes.CDLL("libcuda.so.1")
driver.simgpu_used_bytes.restype = ctypes.c_uint64
random = np.random.default_rng(0)


def card_mib():
    return driver.simgpu_used_bytes(0) // MIB


def on_card(values):
    with tf.device("GPU:0"):
        return tf.identity(values)


def zeros(mib):
    with tf.device("GPU:0"):
        return tf.zeros([mib, MIB // 4])


def check_copies():
    values = random.random(20 * MIB, np.float32)
    assert np.array_equal(on_card(values).numpy(), values)


def idle():
    before = card_mib()
    deadline = time.monotonic() + 120
    while card_mib() > 64 and time.monotonic() < deadline:
        time.sleep(0.05)
    return {"before": before, "after": card_mib()}


def pressure():
    address = ctypes.c_uint64()
    size = ctypes.c_size_t(3700 * MIB)
    context = ctypes.c_void_p()
    assert driver.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0) == 0
    assert driver.cuCtxSetCurrent(context) == 0
    was_served = driver.cuMemAlloc_v2(ctypes.byref(address), size) == 0
    try:
        zeros(900)
        was_refused = False
    except tf.errors.ResourceExhaustedError:
        was_refused = True
    driver.cuMemFree_v2(address)
    zeros(900)
    return {"was_served": was_served, "was_refused": was_refused}


original = random.random(MIB, np.float32)
zeros(1024)
kept = on_card(original)
result = globals()[sys.argv[1]]()
check_copies()
assert np.array_equal(kept.numpy(), original)
print(json.dumps(result))
