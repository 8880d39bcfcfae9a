"""Memory is charged for as long as it lives, and reported once."""

import pytest


@pytest.mark.parametrize("block", ["", "exported"])
def test_a_block_is_charged_until_its_stream_frees_it(machine, backing, block):
    machine.job(
        "a_block_is_charged_until_its_stream_frees_it",
        block,
        POOL_BACKING=backing,
        POOL_LIMIT="1G",
    )


@pytest.mark.parametrize("order", ["before", "after"])
def test_a_destroyed_pool_is_charged_until_its_frees_finish(machine, order):
    machine.job(
        "a_destroyed_pool_is_charged_until_its_frees_finish", order, POOL_LIMIT="1G"
    )


def test_only_a_size_that_comes_back_is_cached_by_an_ordered_free(machine):
    machine.job(
        "only_a_size_that_comes_back_is_cached_by_an_ordered_free", POOL_IDLE_MS=-1
    )


@pytest.mark.parametrize("backing", ["driver", "none"])
def test_a_finished_free_is_no_part_of_the_next_peak(machine, backing):
    machine.job("a_finished_free_is_no_part_of_the_next_peak", POOL_BACKING=backing)


def test_an_empty_chunk_is_a_free_block_of_one_page(machine):
    machine.job(
        "an_empty_chunk_is_a_free_block_of_one_page",
        POOL_BACKING="vmm",
        POOL_VMM_PAGE="32M",
        POOL_IDLE_MS=-1,
    )


@pytest.mark.parametrize(
    "settings",
    [{}, {"POOL_FRAMEWORK": "takeover"}, {"GROWTH_MODE": "fixed"}],
    ids=["default", "takeover", "fixed"],
)
def test_free_memory_is_reported_once(machine, settings):
    machine.cards = "8G"
    machine.job("free_memory_is_reported_once", POOL_IDLE_MS=-1, **settings)


@pytest.mark.parametrize("route", ["handle", "pitched", "pool"])
def test_any_route_takes_the_floor(machine, backing, route):
    machine.job(
        "any_route_takes_the_floor",
        route,
        GROWTH_MODE="fixed",
        POOL_BACKING=backing,
        POOL_LIMIT="1G",
    )
