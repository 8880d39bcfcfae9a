"""Real JAX."""

import pytest

MIB = 1 << 20
GIB = 1 << 30


def test_its_arena_is_three_quarters_of_the_cap(jax):
    (said,) = jax.run("jax_train.py", POOL_FRACTION=0.5, POOL_STACKS=1).said
    assert jax.messages().count("POOL_STACKS names no lines for jax") == 1
    inside = jax.inside()
    assert (inside["name"], inside["allocator"]) == ("jax", "bfc")
    assert inside["peak_live_bytes"] == said["peak_bytes_in_use"]
    assert inside["peak_held_bytes"] == 9 * GIB
    assert inside["fragmentation_percent"] is None


@pytest.mark.parametrize(
    "settings", [{"GROWTH_MODE": "auto_growth"}, {"POOL_FRAMEWORK": "takeover"}]
)
def test_it_can_be_made_to_take_only_what_it_needs(jax, settings):
    (said,) = jax.run("jax_train.py", **settings).said
    device = jax.device()
    assert said["peak_bytes_in_use"] <= device["peak_held_bytes"] < 256 * MIB
    assert jax.inside()["has_cache"] == ("GROWTH_MODE" in settings)
    if "POOL_FRAMEWORK" in settings:
        assert device["pool_hits"] > 0


# This job takes arrays of 64 MiB, and at most 1792 MiB.
LIMITS = "jax_limits.py"
ELASTIC = {"GROWTH_MODE": "elastic", "POOL_LIMIT": "2000M"}
TAKEOVER = {"POOL_FRAMEWORK": "takeover", "POOL_LIMIT": "2000M"}


def wait_for_a_sample(jax, condition):
    jax.wait_for(lambda: jax.records("sample") and condition(jax.device("sample")))


@pytest.mark.parametrize(
    "settings",
    # The second sets the pool's release threshold to the whole limit.
    [{}, {"XLA_PYTHON_CLIENT_PREALLOCATE": "true"}],
)
def test_under_elastic_it_gives_back_what_it_frees(jax, settings):
    settings = {**ELASTIC, "POOL_LOG_INTERVAL_MS": 50, **settings}
    with jax.paused(LIMITS, "idle", **settings) as job:
        assert job.said == [1472]
        wait_for_a_sample(
            jax,
            lambda device: (
                device["peak_live_bytes"] >= 1472 * MIB
                and 64 * MIB <= device["held_bytes"] <= (64 + 100) * MIB
            ),
        )
    assert jax.device()["ordered_backing"] == "vmm"


@pytest.mark.parametrize(
    ("settings", "in_script", "expected"),
    [
        (TAKEOVER, [], 1472),
        ({**ELASTIC, "XLA_PYTHON_CLIENT_MEM_FRACTION": ".25"}, [], 448),
        (ELASTIC, ["XLA_CLIENT_MEM_FRACTION=0.1"], 192),
    ],
)
def test_its_own_fraction_holds(jax, settings, in_script, expected):
    assert jax.run(LIMITS, "twice", *in_script, **settings).said == [expected] * 2
    assert "JAX's own limit" in jax.records("oom")[-1]["advice"]
    assert jax.inside()["allocator"] == "cuda_async"


def test_a_fraction_in_its_client_options_holds_once_it_is_read(jax):
    with jax.paused(LIMITS, "option", POOL_LOG_INTERVAL_MS=50, **ELASTIC) as job:
        wait_for_a_sample(
            jax, lambda device: any(f["allocator"] for f in device["frameworks"])
        )
    assert job.said == [0, 576]


def test_a_script_that_chooses_the_allocator_has_no_limit(jax):
    choice = "XLA_PYTHON_CLIENT_ALLOCATOR=cuda_async"
    assert jax.run(LIMITS, "twice", choice, **ELASTIC).said == [1792] * 2
    assert f"has set {choice} itself" in jax.messages()
