"""NVML's figure is never taken for more context memory than there is."""

import pytest

MIB = 1 << 20
CONTEXT = {"SIMGPU_CONTEXT_BYTES": "100M", "POOL_LIMIT": "1000M"}
UNPOOLED = {"POOL_BACKING": "none", **CONTEXT}
MISLED = "start_with_a_misleading_nvml"


@pytest.mark.parametrize("route", ["plain", "ordered"])
def test_a_block_that_comes_and_goes_is_not_charged(machine, route):
    machine.job("a_block_lives_only_while_nvml_answers", route, **UNPOOLED)
    assert machine.device()["overhead_bytes"] == 100 * MIB


def test_a_busy_jobs_modules_are_still_charged(machine):
    machine.job("load_a_module_and_never_rest", **UNPOOLED)


@pytest.mark.parametrize(
    ("view", "free_mib", "overhead"),
    [
        ("namesake", 7900, 100 * MIB),
        ("only a namesake", 8000, None),
        ("zero", 8000, None),
        ("unknown", 8000, None),
    ],
)
def test_only_its_own_figure_is_charged(
    machine, start_member, view, free_mib, overhead
):
    assert start_member(preload=[])("take", 3000)
    done = machine.job(MISLED, view, **{**CONTEXT, "POOL_LIMIT": "8000M"})
    assert int(done.stdout) == free_mib
    assert machine.device()["overhead_bytes"] == overhead


def test_a_large_context_is_charged_once_it_is_shown_to_be_ours(machine):
    done = machine.job(MISLED, SIMGPU_CONTEXT_BYTES="2000M", POOL_LIMIT="8000M")
    assert int(done.stdout) == 6000


def test_a_mig_instance_is_found_under_either_name(machine):
    machine.job(
        "start_on_a_mig_instance", POOL_GROUP="a", **CONTEXT, POOL_GROUP_LIMIT="2G"
    )
    assert list(machine.state.glob("GPU-*.ledger1"))
