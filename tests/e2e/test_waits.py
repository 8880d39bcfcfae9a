"""The pool makes no call wait for work that it did not ask to wait for."""

import pytest


def test_a_plain_free_of_an_ordered_block_does_not_wait(machine, free_mode):
    machine.job(
        "a_plain_free_of_an_ordered_block_does_not_wait",
        POOL_BACKING="vmm",
        POOL_FREE=free_mode,
        POOL_LIMIT="1G",
    )


@pytest.mark.parametrize("stream", ["", "destroyed"])
def test_a_plain_free_respects_the_previous_owners_work(machine, stream):
    machine.job(
        "a_plain_free_respects_the_previous_owners_work", stream, POOL_BACKING="vmm"
    )


def test_a_capture_begins_while_another_thread_frees(machine, backing):
    machine.job("a_capture_begins_while_another_thread_frees", POOL_BACKING=backing)


def test_a_capture_waits_for_pending_frees_only_if_it_needs_them(machine, backing):
    machine.job(
        "a_capture_waits_for_pending_frees_only_if_it_needs_them",
        POOL_BACKING=backing,
        POOL_LIMIT="1G",
    )


@pytest.mark.parametrize("when", ["", "capturing"])
def test_the_cache_makes_way_without_a_wait(machine, when):
    machine.cards = "1G"
    machine.job("the_cache_makes_way_without_a_wait", when, POOL_IDLE_MS=-1)


def test_nobody_waits_to_leave_the_card_its_headroom(machine, backing):
    machine.cards = "1G"
    machine.job(
        "nobody_waits_to_leave_the_card_its_headroom",
        POOL_BACKING=backing,
        POOL_PRESSURE=0,
    )


def test_a_full_card_refuses_without_a_wait(machine):
    machine.cards = "1G"
    machine.job("a_full_card_refuses_without_a_wait")


def test_free_blocks_are_served_while_another_thread_maps(machine):
    machine.job(
        "free_blocks_are_served_while_another_thread_maps",
        POOL_BACKING="vmm",
        POOL_IDLE_MS=-1,
        SIMGPU_VMM_WAITS=1,
    )


def test_the_job_goes_on_while_the_background_thread_unmaps(machine):
    machine.job(
        "the_job_goes_on_while_the_background_thread_unmaps",
        POOL_BACKING="vmm",
        POOL_IDLE_MS=80,
        POOL_PRESSURE="24G",
        SIMGPU_VMM_WAITS=1,
    )


def test_a_finished_free_is_not_held_by_later_work(machine, backing):
    machine.job(
        "a_finished_free_is_not_held_by_later_work",
        POOL_BACKING=backing,
        POOL_LIMIT="1G",
        POOL_IDLE_MS=-1,
    )


def test_the_floor_makes_way_for_the_drivers_pool_without_a_wait(machine, backing):
    machine.job(
        "the_floor_makes_way_for_the_drivers_pool_without_a_wait",
        GROWTH_MODE="fixed",
        POOL_BACKING=backing,
        POOL_LIMIT="1G",
    )


def test_a_capture_can_have_small_pending_frees(machine):
    machine.job(
        "a_capture_can_have_small_pending_frees",
        POOL_BACKING="vmm",
        POOL_LIMIT="1G",
        POOL_IDLE_MS=-1,
    )
