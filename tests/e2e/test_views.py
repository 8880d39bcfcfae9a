"""Views, and streams that wait for each other's frees."""

import pytest

VMM = {"POOL_BACKING": "vmm", "POOL_IDLE_MS": -1, "POOL_PRESSURE": 0}
CAPPED = {**VMM, "POOL_LIMIT": "1G"}


@pytest.mark.parametrize(
    "job",
    [
        "a_view_needs_no_wait_and_then_no_call",
        "scattered_memory_serves_one_block",
        "a_block_in_a_view_answers_queries",
        "a_later_peer_can_use_a_view",
        "released_pages_leave_their_views",
        "an_unused_view_is_changed_where_it_must_be",
        "a_view_stays_while_work_may_use_it",
        "views_are_bounded",
    ],
)
def test_views(machine, job):
    machine.cards = "4G,4G"
    machine.job(job, **CAPPED)


@pytest.mark.parametrize("page", ["2M", "auto"])
def test_a_roomy_card_is_not_used_for_fragments(machine, page):
    machine.cards = "3G"
    machine.job("a_roomy_card_is_not_used_for_fragments", POOL_VMM_PAGE=page, **VMM)


def test_an_idle_pass_leaves_one_run_after_views(machine):
    machine.job(
        "an_idle_pass_leaves_one_run_after_views", GROWTH_MODE="fixed", **CAPPED
    )


def test_pages_move_where_the_driver_refuses_aliases(machine):
    machine.job(
        "scattered_memory_serves_one_block", "moved", SIMGPU_DENY="aliases", **CAPPED
    )
    assert machine.messages().count("CUDA_ERROR_NOT_SUPPORTED") == 1


def test_pages_move_where_views_are_off(machine):
    machine.job(
        "scattered_memory_serves_one_block", "moved", POOL_VMM_VIEWS=0, **CAPPED
    )


@pytest.mark.parametrize(
    "job",
    [
        ["peers_reach_past_future_and_moved_blocks"],
        ["unmapping_waits_for_queued_work", "ordered"],
    ],
    ids=["peers", "queued work"],
)
def test_moving_pages_is_as_safe(machine, job):
    machine.cards = "4G,4G"
    machine.job(*job, POOL_VMM_VIEWS=0, **CAPPED)


@pytest.mark.parametrize("size", ["small", "large", "scattered"])
@pytest.mark.parametrize("stream", ["stream", "per_thread_stream"])
def test_a_stream_waits_in_place_of_the_host(machine, stream, size):
    machine.job(f"a_{stream}_waits_in_place_of_the_host", size, **CAPPED)


def test_a_stream_waits_without_views_too(machine):
    machine.job(
        "a_stream_waits_in_place_of_the_host", "large", POOL_VMM_VIEWS=0, **CAPPED
    )


@pytest.mark.parametrize(
    "job",
    [
        "a_stream_waits_for_no_later_work",
        "a_stream_waits_for_as_few_others_as_it_can",
        "what_a_stream_leaves_is_still_the_others",
        "a_plain_free_keeps_a_block_behind_the_wait",
    ],
)
def test_stream_waits(machine, job):
    machine.job(job, **CAPPED)


@pytest.mark.parametrize(("blocks", "views"), [("small", 1), ("", 0)])
def test_a_stream_with_enough_of_its_own_waits_for_no_other(machine, blocks, views):
    job = "a_stream_with_enough_of_its_own_waits_for_no_other"
    machine.job(job, blocks, POOL_VMM_VIEWS=views, **CAPPED)


def test_no_stream_waits_while_there_is_room(machine):
    machine.job("no_stream_waits_while_there_is_room", **VMM)
