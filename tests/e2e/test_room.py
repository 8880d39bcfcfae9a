"""Only our own limits refuse a request that the driver has not seen."""

import pytest

MACHINES = {
    "page cache": ("4G", {"SIMGPU_PAGE_CACHE": "4000M"}),
    "page cache and a cap": (
        "4G",
        {"SIMGPU_PAGE_CACHE": "4000M", "POOL_LIMIT": "3900M"},
    ),
    "spill": ("2G", {"SIMGPU_SPILL": "2G"}),
}


@pytest.mark.parametrize("route", ["plain", "ordered", "pitched"])
@pytest.mark.parametrize("kind", MACHINES)
def test_the_driver_decides_what_fits(machine, backing, kind, route):
    machine.cards, settings = MACHINES[kind]
    machine.job(
        "the_driver_decides_what_fits",
        route,
        POOL_BACKING=backing,
        POOL_PRESSURE=0,
        **settings,
    )


def test_a_driver_that_is_not_ready_is_asked_again(machine):
    machine.job(
        "a_driver_that_is_not_ready_is_asked_again",
        POOL_BACKING="vmm",
        SIMGPU_NOT_READY=2,
    )


@pytest.mark.parametrize("size_kib", [128, 512, 4096])
def test_a_request_waits_for_any_number_of_streams(machine, size_kib):
    machine.job(
        "a_request_waits_for_any_number_of_streams",
        size_kib,
        POOL_BACKING="vmm",
        POOL_LIMIT=f"{600 * size_kib + 3072}K",
    )


def test_a_drivers_error_is_not_taken_for_a_foreign_request(machine):
    machine.job("a_drivers_error_is_not_taken_for_a_foreign_request")
