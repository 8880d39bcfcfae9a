"""Holds that many MiB in tensors. Each line of input is a turn, as in torch_turns."""

import json
import sys

import numpy as np
import tensorflow as tf

MIB = 1 << 20
PIECE_MIB = 20

random = np.random.default_rng(0)


def pair():
    on_host = random.random(PIECE_MIB * MIB // 4, np.float32)
    with tf.device("GPU:0"):
        return tf.identity(on_host), on_host


print(json.dumps("ready"), flush=True)
for turn, _ in enumerate(sys.stdin):
    if turn == 0:
        pairs = [pair() for _ in range(int(sys.argv[1]) // PIECE_MIB)]
    for tensor, on_host in pairs:
        # A tensor keeps the copy that numpy() has made, so this makes its own.
        with tf.device("CPU:0"):
            assert np.array_equal(tf.identity(tensor).numpy(), on_host)
    del tensor, pairs[turn % len(pairs)]
    pairs.append(pair())
    used_bytes = tf.config.experimental.get_memory_info("GPU:0")["current"]
    print(json.dumps(used_bytes // MIB), flush=True)
