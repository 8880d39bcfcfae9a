"""Computes in JAX, before and after filling the cap with its arrays."""

from __future__ import annotations

import cap
import jax
import jax.numpy as jnp
import numpy
from channel import IS_SIMULATED, require, say

if IS_SIMULATED:
    from jax._src import hardware_utils

    # JAX skips CUDA unless it finds a device file, and a simulated card has none.
    hardware_utils.has_visible_nvidia_gpu = lambda: True
# With this, JAX fails where it would have fallen back to the CPU.
jax.config.update("jax_platforms", "cuda,cpu")

# Sums of small integers are exact in any order, so the CPU can check them.
original = numpy.random.default_rng(0).integers(-2, 3, (1024, 1024)).astype("float32")
matrix = jax.device_put(original)
(card,) = matrix.devices()
require(card.platform == "gpu", "JAX does not use the card")
square = jax.jit(lambda rows: jnp.maximum(rows @ rows, 0))

products = [numpy.asarray(square(matrix))]
cap.fill(
    lambda: jnp.ones(cap.PIECE_BYTES // 4, "float32").block_until_ready(),
    "RESOURCE_EXHAUSTED",
)
products.append(numpy.asarray(square(matrix)))

require(numpy.array_equal(numpy.asarray(matrix), original), "an array has changed")
wanted = numpy.maximum(original @ original, 0)
are_right = all(numpy.array_equal(product, wanted) for product in products)
say(jax=jax.__version__, computed={"products equal the CPU's": are_right})
