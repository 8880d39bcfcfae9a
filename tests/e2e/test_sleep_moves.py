"""What a sleep moves and leaves, and what keeps a job awake."""

import pytest
from support.self_sleep import run

MIB = 1 << 20


def test_a_sleeping_job_leaves_the_card_and_copies_only_data(machine):
    run(
        machine,
        "a_sleeping_job_leaves_the_card_and_copies_only_data",
        SIMGPU_CONTEXT_BYTES="300M",
        GROWTH_MODE="fixed",
        POOL_LIMIT="1G",
        POOL_OVERHEAD=0,
    )


@pytest.mark.parametrize("page", ["2M", "16M"])
def test_a_graph_and_stored_pointers_outlast_sleeps(machine, page):
    run(machine, "a_graph_and_stored_pointers_outlast_sleeps", POOL_VMM_PAGE=page)


@pytest.mark.parametrize(
    "settings", [{"SIMGPU_NOT_READY": 2}, {"SIMGPU_VMM_WAITS": 1}], ids=str
)
def test_other_drivers_sleep_too(machine, settings):
    run(machine, "a_graph_and_stored_pointers_outlast_sleeps", **settings)


def test_a_free_drops_its_copy_and_does_not_wake(machine, free_mode):
    run(machine, "a_free_drops_its_copy_and_does_not_wake", POOL_FREE=free_mode)


def test_a_reset_drops_the_copy_and_does_not_wake(machine):
    run(machine, "a_reset_drops_the_copy_and_does_not_wake")


@pytest.mark.parametrize(("handler", "wakes"), [("frees", 0), ("reads", 1)])
def test_only_an_exit_handler_that_reads_the_device_wakes(machine, handler, wakes):
    run(machine, "exit_while_asleep", handler)
    assert machine.records("summary")[-1]["sleep"]["wakes"] == wakes


@pytest.mark.parametrize("context", ["primary", "second", "green", "peer"])
def test_queued_work_in_any_context_keeps_the_job_awake(machine, context):
    machine.cards = "1G,1G"
    run(machine, "a_kernel_that_waits_for_a_later_launch_keeps_the_job_awake", context)


def test_a_persistent_kernel_keeps_the_job_awake(machine):
    run(machine, "a_persistent_kernel_keeps_the_job_awake")


def test_a_call_is_not_held_up_by_a_context_that_waits_for_it(machine):
    run(machine, "a_call_is_not_held_up_by_a_context_that_waits_for_it")


def test_a_reader_uses_exported_blocks_while_their_owner_sleeps(machine):
    run(machine, "a_reader_uses_exported_blocks_while_their_owner_sleeps")


def test_the_reasons_for_staying_add_up_to_what_is_held(machine):
    machine.cards = "1G,1G"
    reply = run(machine, "sleep_with_memory_of_every_kind")
    assert reply["moved_bytes"] == 10 * MIB
    assert {name: size / MIB for name, size in reply["staying_bytes"].items()} == {
        "shared": 4,
        "own_mapping": 12,
        "array": 8,
        "managed": 14,
        "graph": 32,
        "native": 64,
        "unmoved": 0,
    }
    held_bytes = sum(device["held_bytes"] for device in reply["devices"])
    assert sum(reply["staying_bytes"].values()) == held_bytes


def test_a_wake_takes_the_pages_of_both_cards_or_none(machine):
    machine.cards = "1G,1G"
    run(machine, "a_wake_takes_the_pages_of_both_cards_or_none", POOL_WAKE_TIMEOUT_MS=0)
