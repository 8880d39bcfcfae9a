"""Keeps 100 MiB live and 300 MiB cached in CuPy's pool, and waits for the test."""

import json
import os
import sys

# CuPy names calls that the simulated libraries lack, but makes none of them here.
sys.setdlopenflags(os.RTLD_LAZY)

import cupy  # noqa: E402

MIB = 1 << 20


def say_figures():
    pool = cupy.get_default_memory_pool()
    figures = {"live": pool.used_bytes(), "held": pool.total_bytes()}
    print(json.dumps(figures), flush=True)


kept = cupy.empty(100 * MIB, cupy.uint8)
cupy.empty(300 * MIB, cupy.uint8)
say_figures()
sys.stdin.readline()
say_figures()
