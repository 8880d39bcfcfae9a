"""A fence or a wait makes ready only the frees that it covers."""

import pytest


@pytest.mark.parametrize(
    "job",
    [
        "a_fence_covers_no_later_free",
        "a_fence_covers_no_part_of_a_later_free",
        "a_per_thread_stream_is_fenced_at_each_free",
        "a_wait_covers_no_free_made_during_it",
        "a_failed_wait_covers_no_free",
        "a_failed_request_leaves_frees_pending",
        "a_contexts_end_leaves_anothers_frees_pending",
    ],
)
def test_frees_stay_pending(machine, job):
    machine.cards = "4G,4G"
    machine.job(job, POOL_BACKING="vmm", POOL_IDLE_MS=-1)


@pytest.mark.parametrize(
    "job",
    [
        "a_plain_free_waits_for_a_peer",
        "a_free_in_a_capture_stays_behind_a_peers_work",
        "a_block_that_a_peer_writes_to_is_not_released",
    ],
)
def test_peers(machine, job, backing, free_mode):
    machine.cards = "4G,4G"
    machine.job(
        job, POOL_BACKING=backing, POOL_FREE=free_mode, POOL_LIMIT="1G", POOL_IDLE_MS=-1
    )
