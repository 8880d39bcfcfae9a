"""The cap holds on every route, and refusals are explained."""

import pytest

MIB = 1 << 20
GIB = 1 << 30
MODES = [
    {},
    {"POOL_BACKING": "none"},
    {"POOL_BACKING": "vmm"},
    {"POOL_BACKING": "vmm", "POOL_FREE": "deferred"},
    {"GROWTH_MODE": "fixed"},
    {"GROWTH_MODE": "fixed", "POOL_BACKING": "driver"},
]


@pytest.mark.parametrize("mode", MODES, ids=lambda m: "-".join(m.values()) or "default")
@pytest.mark.parametrize(
    "job",
    [
        "every_route_is_capped_and_recovers",
        "a_refusal_is_the_runtimes_own_error",
        "queries_agree_with_the_cap",
        "managed_memory_is_counted_and_not_capped",
        "graph_memory_is_capped",
    ],
)
def test_under_a_cap(machine, job, mode):
    machine.job(job, POOL_LIMIT="1G", **mode)


def test_a_handle_is_charged_until_its_mappings_go(machine):
    machine.job("a_handle_is_charged_until_its_mappings_go", POOL_LIMIT="1G")


def test_each_level_of_a_mipmap_is_charged(machine):
    machine.job("each_level_of_a_mipmap_is_charged", POOL_LIMIT="1G")


def test_a_pools_growth_step_cannot_break_the_cap(machine):
    machine.job("a_pools_growth_step_cannot_break_the_cap", POOL_LIMIT="1G")


def test_a_hopeless_request_costs_nothing(machine, backing):
    machine.job(
        "a_hopeless_request_costs_nothing",
        POOL_LIMIT="1G",
        POOL_BACKING=backing,
        POOL_IDLE_MS=-1,
    )


@pytest.mark.parametrize(
    "load", ["a_module_load", "a_librarys_first_use", "a_first_launch"]
)
def test_kernels_get_room(machine, backing, load):
    machine.cards = "1G"
    machine.job(f"{load}_gets_room", POOL_BACKING=backing, POOL_IDLE_MS=-1)


def test_each_of_17_devices_is_charged_for_its_own(machine, backing):
    machine.cards = ",".join(["1G"] * 17)
    machine.job(
        "each_device_is_charged_for_its_own", POOL_LIMIT="3=16M", POOL_BACKING=backing
    )
    devices = machine.records("summary")[0]["devices"]
    assert [d["device"] for d in devices] == list(range(17))
    assert [d["refusals"] for d in devices] == [int(i == 3) for i in range(17)]


def test_the_cap_follows_the_visible_device(machine):
    machine.cards = "24G,24G,2G"
    machine.job(
        "queries_agree_with_the_cap", CUDA_VISIBLE_DEVICES="2,0", POOL_FRACTION="50%"
    )


def test_the_default_pool_answers_for_stream_ordered_blocks(machine):
    machine.job("the_default_pool_answers_for_us", POOL_BACKING="vmm", POOL_IDLE_MS=-1)


@pytest.mark.parametrize(("neighbour_mib", "free_mib"), [(1000, 4096), (8000, 2240)])
def test_free_is_the_lesser_of_the_cap_and_the_card(
    machine, backing, neighbour_mib, free_mib
):
    machine.cards = "10G"
    with machine.paused_job("hold_memory", neighbour_mib, preload=[]):
        machine.job(
            "expect_free_memory", free_mib, POOL_FRACTION=0.4, POOL_BACKING=backing
        )


def test_only_the_greedy_job_runs_out(machine):
    machine.cards = "10G"
    with machine.paused_job("hold_memory", 4096, POOL_FRACTION=0.4):
        machine.job("expect_refusals", 4098, POOL_FRACTION=0.4)
        machine.job("expect_free_memory", 4096, POOL_FRACTION=0.4)


def test_refusals_by_the_cap_make_one_record(machine):
    machine.job("expect_refusals", 2048, POOL_LIMIT="1G")
    (record,) = machine.records("oom")
    assert (record["cause"], record["requested_bytes"]) == ("cap", 2 * GIB)
    assert "POOL_LIMIT" in record["advice"]
    assert machine.device()["refusals"] == 100


def test_a_full_card_names_what_others_hold(machine, backing):
    with machine.paused_job("hold_memory", 23 * 1024, preload=[]):
        machine.job("expect_refusals", 2048, POOL_FRACTION=0.5, POOL_BACKING=backing)
    (record,) = machine.records("oom")
    assert (record["cause"], record["other_bytes"]) == ("card_full", 23 * GIB)


def test_stranded_memory_is_called_fragmentation(machine, backing):
    machine.job("strand_memory_and_ask_for_it", POOL_LIMIT="256M", POOL_BACKING=backing)
    (record,) = machine.records("oom")
    assert (record["cause"], record["stranded_bytes"]) == ("fragmentation", 192 * MIB)
    text = machine.job(
        "strand_memory_and_ask_for_it", POOL_LIMIT="256M", POOL_LOG=None
    ).stderr
    assert "cause: fragmentation" in text
    assert "(severe)" in text


def test_a_recovered_refusal_is_no_alarm(machine):
    text = machine.job(
        "a_refusal_is_the_runtimes_own_error", POOL_LIMIT="1G", POOL_LOG=None
    ).stderr
    assert "out of memory" not in text
    assert "the job recovered" in text
