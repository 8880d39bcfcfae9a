"""Fills the cap with CuPy's arrays, and then copies and computes."""

from __future__ import annotations

import importlib
import os
import sys

import cap
import numpy
from channel import IS_SIMULATED, require, say

if IS_SIMULATED:
    # CuPy names calls that the simulated libraries lack, but makes none of them here.
    sys.setdlopenflags(os.RTLD_LAZY)
cupy = importlib.import_module("cupy")

# Sums of small integers are exact in any order, so the CPU can check them.
original = numpy.random.default_rng(0).integers(-2, 3, (1024, 1024)).astype("float32")
matrix = cupy.asarray(original)
cap.fill(lambda: cupy.empty(cap.PIECE_BYTES, "uint8"), "OutOfMemoryError")
cupy.get_default_memory_pool().free_all_blocks()

product = cupy.maximum(matrix @ matrix, 0).get()
require(numpy.array_equal(matrix.get(), original), "an array has changed")
is_right = numpy.array_equal(product, numpy.maximum(original @ original, 0))
say(cupy=cupy.__version__, computed={"a product equals the CPU's": is_right})
