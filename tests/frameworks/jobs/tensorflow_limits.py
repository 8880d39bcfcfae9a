"""Fills each logical device twice, and says how many MiB it got.

The arguments are `fraction F`, or `limits` and each card's list, as in `256,512 384`.
"""

import json
import sys

import tensorflow as tf

BLOCK_MIB = 64
MOST_BLOCKS = 60

kind, *values = sys.argv[1:]
if kind == "fraction":
    options = tf.compat.v1.GPUOptions(per_process_gpu_memory_fraction=float(values[0]))
    # Only a session reads it. That makes the allocator, which eager calls then use.
    session = tf.compat.v1.Session(config=tf.compat.v1.ConfigProto(gpu_options=options))
else:
    for card, limits in zip(tf.config.list_physical_devices("GPU"), values):
        parts = [
            tf.config.LogicalDeviceConfiguration(int(n)) for n in limits.split(",")
        ]
        tf.config.set_logical_device_configuration(card, parts)


def fill(device):
    tensors = []
    try:
        with tf.device(device.name):
            while len(tensors) < MOST_BLOCKS:
                tensors.append(tf.fill([BLOCK_MIB << 18], 1.0))
    except tf.errors.ResourceExhaustedError:
        pass
    return tensors


devices = tf.config.list_logical_devices("GPU")
for _ in range(2):
    # The last is used first, so the order of use does not give a device away.
    held = [fill(device) for device in reversed(devices)]
    print(json.dumps([BLOCK_MIB * len(tensors) for tensors in reversed(held)]))
    del held
