"""Real TensorFlow's own limits. Its job takes blocks of 64 MiB, twice over."""

import pytest

JOB = "tensorflow_limits.py"


@pytest.mark.parametrize(
    "settings", [{"POOL_FRAMEWORK": "takeover"}, {"GROWTH_MODE": "elastic"}]
)
def test_each_virtual_device_keeps_its_memory_limit(tensorflow, settings):
    limits = ["limits", "150,280", "90"]
    said = tensorflow.run(JOB, *limits, card="24G,24G", **settings).said
    assert said == [[128, 256, 64]] * 2


def test_its_fraction_is_a_share_of_the_cap(tensorflow):
    said = tensorflow.run(
        JOB, "fraction", 0.1, POOL_FRAMEWORK="takeover", POOL_LIMIT="4G"
    ).said
    assert said == [[384]] * 2
    assert tensorflow.inside()["allocator"] == "cuda_malloc_async"
    assert "TensorFlow's own limit" in tensorflow.records("oom")[-1]["advice"]


def test_with_no_limit_takeover_gives_it_the_whole_cap(tensorflow):
    said = tensorflow.run(
        JOB, "limits", POOL_FRAMEWORK="takeover", POOL_LIMIT="2600M"
    ).said
    assert said == [[2560]] * 2
    assert "POOL_LIMIT" in tensorflow.records("oom")[-1]["advice"]
