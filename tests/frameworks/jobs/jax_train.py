"""Takes gradient steps in JAX, and checks copies both ways."""

import json

import jax
import jax.numpy as jnp
import numpy as np
from jax._src import hardware_utils

# JAX skips CUDA unless it finds a device file, and a simulated card has none.
hardware_utils.has_visible_nvidia_gpu = lambda: True

original = np.random.default_rng(0).integers(256, size=25_000_003, dtype=np.uint8)
copy = jax.device_put(original)
(card,) = copy.devices()
assert card.platform == "gpu"


@jax.jit
def step(weights, rows):
    bias = np.arange(256, dtype=np.float32)
    return weights - jax.grad(lambda w: jnp.tanh(rows @ w + bias).sum())(weights)


weights = jnp.ones((256, 256))
for _ in range(3):
    weights = step(weights, jnp.ones((64, 256))).block_until_ready()

assert np.array_equal(np.asarray(copy), original)
print(json.dumps(card.memory_stats()))
