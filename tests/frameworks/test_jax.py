"""Real JAX."""

import pytest

MIB = 1 << 20
GIB = 1 << 30


def test_its_arena_is_three_quarters_of_the_cap(jax):
    (said,) = jax.run("jax_train.py", POOL_FRACTION=0.5).said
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
