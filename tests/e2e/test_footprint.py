"""The pool's own use of the host stays small and bounded."""

import pytest

pytestmark = pytest.mark.unsanitized("a sanitizer's own memory would be counted")


@pytest.mark.parametrize("size", [512, 4096, 70_000])
def test_a_million_live_blocks_cost_at_most_128_bytes_each(machine, backing, size):
    machine.cards = "80G"
    machine.job("a_million_blocks_cost_little_host_memory", size, POOL_BACKING=backing)


def test_churn_grows_neither_host_memory_nor_address_space(machine, backing):
    machine.job(
        "churn_grows_neither_host_memory_nor_addresses", 500_000, POOL_BACKING=backing
    )
