"""The driver's less usual calls keep the books true, get room, and hold no lock."""

import os
import signal

import pytest
from support.build import BUILD
from support.processes import started

CAPPED = {"POOL_LIMIT": "1G"}
NO_IDLE_PASS = {"POOL_IDLE_MS": -1, "POOL_PRESSURE": 0}

unsanitized = pytest.mark.unsanitized("a sanitizer's runtime changes the loader's work")


@pytest.fixture
def with_front(machine):
    """The setting that puts loader/front_driver.c before the simulated driver."""
    front = machine.programs / "libfront_driver.so"
    return {"preload": [machine.library, front, BUILD / "src/simgpu/libcuda.so.1"]}


@pytest.mark.parametrize("call", ["cuCtxDetach", "cuCtxDestroy"])
def test_a_context_ends_with_its_blocks(machine, backing, call):
    settings = {"POOL_BACKING": backing, "SIMGPU_REUSE_CONTEXTS": 1, **CAPPED}
    machine.job("a_context_ends_with_its_blocks", call, **settings)


def test_only_the_last_detach_ends_a_context(machine):
    machine.job("only_the_last_detach_ends_a_context")


@pytest.mark.parametrize("version", [12090, 13000])
@pytest.mark.parametrize(
    "job",
    [
        "a_green_stream_allocates_and_captures",
        "blocks_outlive_the_green_context_that_made_them",
        "the_last_green_context_ends_its_primary",
        "a_green_contexts_frees_end_with_it",
        "a_green_contexts_default_stream_is_its_own",
    ],
)
def test_green_contexts(machine, backing, job, version):
    settings = {"POOL_BACKING": backing, "SIMGPU_DRIVER_VERSION": version}
    machine.job(job, **settings, **CAPPED, **NO_IDLE_PASS)
    assert machine.messages() == ""


def test_blocks_come_from_the_pool_that_was_set_for_the_location(machine, backing):
    job = "blocks_come_from_the_pool_that_was_set_for_the_location"
    machine.job(job, POOL_BACKING=backing)


@pytest.mark.parametrize("kind", ["a_recapture", "a_capture_for_graphics"])
def test_newer_captures(machine, kind):
    machine.job(f"{kind}_is_a_capture", SIMGPU_DRIVER_VERSION=13030)
    assert machine.messages() == ""


@pytest.mark.parametrize("lookup", ["dlsym", "cuGetProcAddress"])
def test_a_capture_call_that_is_newer_than_us(machine, with_front, lookup):
    job = "a_capture_call_that_is_newer_than_us_is_followed"
    machine.job(job, lookup, **with_front)
    assert machine.messages() == ""


@pytest.mark.parametrize(
    ("job", "words"),
    [
        ("a_capture_begins_unseen", "capture began unseen"),
        ("look_up_a_later_abi", "a form of cuMemAlloc that is newer"),
    ],
)
def test_what_cannot_be_followed_is_warned_of(machine, with_front, job, words):
    machine.job(job, **with_front)
    assert words in machine.messages()


@pytest.mark.parametrize(
    ("job", "variables"),
    [
        ("each_way_to_create_a_context_gets_room", ["CONTEXT"]),
        ("room_is_made_on_a_device_that_is_not_current", ["LIBRARY"]),
        (
            "limits_libraries_launches_and_graphs_get_room",
            ["LIBRARY", "FUNCTION", "GRAPH"],
        ),
    ],
    ids=["contexts", "other_device", "others"],
)
def test_room_inside_the_driver(machine, backing, job, variables):
    machine.cards = "1G,1G"
    sizes = {f"SIMGPU_{name}_BYTES": "64M" for name in variables}
    machine.job(
        job, POOL_BACKING=backing, SIMGPU_LIMITS_TAKE_MEMORY=1, **sizes, **NO_IDLE_PASS
    )


def test_each_retried_call_gets_room_and_its_arguments(machine, with_front):
    machine.cards = "1G"
    job = "each_retried_call_gets_room_and_its_arguments"
    machine.job(job, **with_front, **NO_IDLE_PASS)


@pytest.mark.parametrize("kind", ["", "green"])
def test_a_first_context_gets_a_neighbours_room(machine, start_member, kind):
    machine.cards = "1G"
    start_member(**NO_IDLE_PASS).cache(1000)
    job = "a_first_context_gets_a_neighbours_room"
    machine.job(job, kind, SIMGPU_CONTEXT_BYTES="300M")


@pytest.mark.parametrize(
    "job",
    [
        "a_handle_is_charged_while_a_multicast_object_has_it",
        "a_pooled_block_stays_while_a_multicast_object_has_it",
        "the_access_of_a_plain_block_cannot_be_changed",
        "a_handle_is_charged_while_an_export_of_it_is_open",
        "a_reset_that_waits_for_the_gpu_holds_no_other_device_up",
        "a_failed_call_leaves_a_handle_as_it_was",
        "graph_memory_that_regrows_is_charged_at_its_launch",
        "a_map_that_waits_for_a_rank_does_not_hold_that_rank_up",
    ],
)
def test_handles(machine, job):
    machine.cards = "24G,24G"
    machine.job(job, POOL_BACKING="vmm", **CAPPED, **NO_IDLE_PASS)


def test_an_unmap_that_waits_for_the_gpu_holds_no_other_thread_up(machine):
    job = "an_unmap_that_waits_for_the_gpu_holds_no_other_thread_up"
    machine.job(job, SIMGPU_VMM_WAITS=1)


@pytest.mark.parametrize(
    "job",
    [
        "a_handle_is_charged_while_an_endpoint_has_it",
        "a_handle_is_charged_while_an_array_has_a_tile_of_it",
        "a_memory_node_of_the_general_form_is_capped",
    ],
)
def test_handles_and_nodes_that_the_simulator_lacks(machine, with_front, job):
    machine.job(job, **with_front, **CAPPED)


def test_a_stopped_exporter_holds_up_only_its_own_blocks(machine, backing):
    def ask(agent, *words):
        print(*words, file=agent.stdin, flush=True)
        result, *values = agent.stdout.readline().split()
        assert result == "0"
        return values

    machine.cards = "24G,24G"
    exporter = {"env": machine.environment(POOL_BACKING=backing)}
    with (
        started([machine.jobs, "agent"], **exporter) as first,
        started([machine.jobs, "agent"], **exporter) as second,
    ):
        words = []
        for agent in first, second:
            (block,) = ask(agent, "alloc", 4096)
            ask(agent, "write", block, 4096, 1)
            words += ask(agent, "export", block)
        job = "a_stopped_exporter_holds_up_only_its_own_blocks"
        with machine.paused_job(job, " ".join(words)) as reader:
            first.send_signal(signal.SIGSTOP)
            os.waitpid(first.pid, os.WUNTRACED)
            print("go", file=reader.stdin, flush=True)
            assert reader.stdout.readline()
            first.send_signal(signal.SIGCONT)


@unsanitized
@pytest.mark.parametrize("order", [1, -1], ids=["before", "after"])
@pytest.mark.parametrize("name", ["limiter", "hidden_limiter"])
@pytest.mark.parametrize("ending", [[], ["_exit"]], ids=["exit", "_exit"])
def test_another_limiter_keeps_its_limit_and_is_warned_of(machine, name, order, ending):
    preload = [machine.library, machine.programs / f"lib{name}.so"][::order]
    job = machine.programs / "lookup_job"
    done = machine.run(job, *ending, preload=preload, **CAPPED)
    assert done.stdout == "0 2\n"
    assert machine.messages().count(f"lib{name}.so also intercepts") == 1


@unsanitized
@pytest.mark.parametrize("order", [1, -1], ids=["before", "after"])
def test_a_linked_job_is_warned_of_a_limiter_too(machine, order):
    preload = [machine.library, machine.programs / "liblimiter.so"][::order]
    machine.job("a_first_context_gets_a_neighbours_room", preload=preload)
    assert "liblimiter.so also intercepts" in machine.messages()


@unsanitized
@pytest.mark.parametrize("order", [1, -1], ids=["before", "after"])
def test_no_warning_without_cuda_or_for_a_wrapper_that_passes_on(machine, order):
    preload = [machine.library, machine.programs / "liblimiter.so"][::order]
    machine.run(machine.programs / "host", "open", "libcuda.so.1", preload=preload)
    assert not machine.log.exists()
    preload = [machine.library, machine.programs / "libwrapper.so"][::order]
    done = machine.run(machine.programs / "lookup_job", preload=preload, **CAPPED)
    assert (done.stdout, machine.messages()) == ("2 2\n", "")


@pytest.mark.tools
@pytest.mark.parametrize("far", ["n", "y"], ids=["near_jump", "far_jump"])
@pytest.mark.parametrize(
    ("backing", "sleep"), [("driver", "off"), ("vmm", "off"), ("vmm", "manual")]
)
def test_ucx_sees_each_block_of_the_job(machine, with_front, backing, sleep, far):
    """Only its memory hooks are loaded, which open no transport."""
    machine.job(
        "ucx_sees_each_block_of_the_job",
        os.environ["UCX_DIR"],
        UCX_MEM_BISTRO_FORCE_FAR_JUMP=far,
        UCX_VFS_ENABLE="n",
        POOL_SLEEP=sleep,
        POOL_BACKING=backing,
        **with_front,
        **CAPPED,
    )
