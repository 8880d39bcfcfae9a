"""Real CuPy, in the last release that links to NVIDIA's runtime dynamically."""

import pytest

MIB = 1 << 20


@pytest.fixture
def run_until(cupy, tensorflow):
    """Runs the job until a sample of CuPy has that many MiB held."""
    # Its wheel needs NVIDIA's math libraries, which came with TensorFlow.
    folders = tensorflow.python.parents[1].glob("lib/*/site-packages/nvidia/*/lib")
    common = {
        "LD_LIBRARY_PATH": ":".join(map(str, folders)),
        "POOL_LOG_INTERVAL_MS": 50,
    }

    def has_sample(held_mib):
        return any(
            (inside["live_bytes"], inside["held_bytes"]) == (100 * MIB, held_mib * MIB)
            for sample in cupy.records("sample")
            for device in sample["devices"]
            if device["peak_held_bytes"] == 400 * MIB
            for inside in device["frameworks"]
        )

    def run(held_mib, **settings):
        with cupy.paused("cupy_cache.py", **common, **settings) as job:
            cupy.wait_for(lambda: has_sample(held_mib))
        return job.said[-1]

    return run


def test_the_log_has_its_pools_own_figures(cupy, run_until):
    assert run_until(400) == {"live": 100 * MIB, "held": 400 * MIB}
    inside = cupy.inside()
    assert (inside["name"], inside["allocator"]) == ("cupy", "pool")
    assert (inside["peak_held_bytes"], inside["reclaims"]) == (400 * MIB, 0)
    assert inside["fragmentation_percent"] is None


def test_an_idle_process_gives_its_cache_back(cupy, run_until):
    said = run_until(100, POOL_RECLAIM_MS=300)
    assert said == {"live": 100 * MIB, "held": 100 * MIB}
    assert cupy.inside()["reclaimed_bytes"] == 300 * MIB
    assert cupy.device()["held_bytes"] == 100 * MIB
