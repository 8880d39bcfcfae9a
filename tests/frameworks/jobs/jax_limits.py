"""Fills JAX's memory, and says how many MiB it got.

With `twice` it does so again, and with `idle` it keeps one array and pauses.
Further arguments are variables that the script sets, as NAME=VALUE.
"""

import json
import os
import sys

import jax
import jax.numpy as jnp
from jax._src import hardware_utils

BLOCK_MIB = 64
MOST_BLOCKS = 28

# JAX skips CUDA unless it finds a device file, and a simulated card has none.
hardware_utils.has_visible_nvidia_gpu = lambda: True

case, *variables = sys.argv[1:]
os.environ.update(variable.split("=") for variable in variables)


def fill():
    arrays = []
    try:
        while len(arrays) < MOST_BLOCKS:
            arrays.append(jnp.zeros(BLOCK_MIB << 18).block_until_ready())
    except (jax.errors.JaxRuntimeError, ValueError) as error:
        assert "RESOURCE_EXHAUSTED" in str(error)
    return arrays


def say(arrays):
    print(json.dumps(BLOCK_MIB * len(arrays)), flush=True)


if case == "twice":
    say(fill())
    say(fill())
elif case == "idle":
    held = fill()
    kept = held[len(held) // 2]
    count = len(held)
    del held
    say(range(count))
    input()
elif case == "option":
    jax.config.update("jax_pjrt_client_create_options", {"memory_fraction": 0.3})
    jnp.zeros(1).block_until_ready()
    say([])
    input()
    say(fill())
