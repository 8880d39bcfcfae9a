"""No waking call reaches the driver while a job sleeps, by any route."""

import pytest
from support.build import BUILD
from support.processes import started

pytestmark = pytest.mark.usefixtures("emulate")

NAPPING = {"POOL_SLEEP": "auto", "POOL_SLEEP_MS": 20, "POOL_LOG_INTERVAL_MS": 5}
LOOKUPS = ["proc_address", "dlsym", "default"]
ROUTES = [*LOOKUPS, "linked"]

unsanitized = pytest.mark.unsanitized("a sanitizer's runtime changes the loader's work")


def with_front(machine):
    front = machine.programs / "libfront_driver.so"
    return {"preload": [machine.library, front, BUILD / "src/simgpu/libcuda.so.1"]}


def with_forwarder(machine):
    return {"preload": [machine.library, machine.programs / "libforwarder.so"]}


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize(
    "job",
    [
        "calls_without_a_hook_wake_the_job",
        "calls_with_a_hook_wake_the_job",
        "passive_calls_neither_wake_the_job_nor_keep_it_awake",
    ],
)
def test_route(machine, job, route):
    machine.job(job, route, **NAPPING)


@pytest.mark.parametrize("route", LOOKUPS)
def test_an_unknown_call_wakes_the_job(machine, route):
    machine.job("an_unknown_call_wakes_the_job", route, **NAPPING)


@pytest.mark.parametrize("route", ["proc_address", "dlsym"])
def test_an_unknown_capture_call_wakes_the_job(machine, route):
    front = with_front(machine)
    machine.job("an_unknown_capture_call_wakes_the_job", route, **front, **NAPPING)


@pytest.mark.parametrize(
    "job",
    [
        "a_job_cleans_up_without_waking",
        "a_call_that_is_inside_keeps_the_job_awake",
        "threads_that_meet_the_closed_gate_all_get_through",
        "a_child_of_a_sleeping_job_gets_the_drivers_error",
        "a_call_from_within_our_own_does_not_wait_for_itself",
        "a_call_from_within_a_contexts_end_does_not_wait_for_itself",
        "a_first_call_keeps_errno_and_a_pending_dlerror",
        "an_unseen_write_to_a_sleeping_page_faults",
    ],
)
def test_gate(machine, job):
    machine.job(job, **NAPPING)


@pytest.mark.parametrize(
    "job",
    [
        "a_thread_that_is_cancelled_inside_lets_the_job_sleep",
        "a_backtrace_passes_through_a_stub",
    ],
)
def test_unwinding(machine, job):
    if reason := machine.job("say_why_there_is_no_unwinder").stdout.strip():
        pytest.skip(reason)
    machine.job(job, **NAPPING)


@pytest.mark.parametrize("route", ["proc_address", "dlsym", "linked"])
@pytest.mark.parametrize(
    ("job", "settings"),
    [
        ("arguments_survive_an_open_gate", {}),
        ("arguments_survive_an_open_gate", NAPPING),
        ("arguments_survive_a_wake", NAPPING),
    ],
    ids=["off", "open", "waking"],
)
def test_arguments_survive(machine, job, settings, route):
    machine.job(job, route, **with_forwarder(machine), **settings)


@pytest.mark.parametrize(
    ("state", "settings"),
    [
        ("on", {"POOL_SLEEP": "manual"}),
        ("on", {"POOL_SPILL": "1G"}),
        ("off", {}),
        ("off", {"POOL_SLEEP": "off", "POOL_SPILL": 0}),
        ("off", {"POOL_SLEEP": "auto", "POOL_DISABLE": 1}),
    ],
)
def test_lookups_are_wrapped_only_for_sleep_or_spill(machine, state, settings):
    job = "only_a_waking_call_has_a_stub_and_only_with_the_gate_on"
    machine.job(job, state, **settings)


@pytest.mark.parametrize("variable", ["POOL_SLEEP", "POOL_SPILL"])
def test_a_setting_that_comes_too_late_for_the_gate_is_refused(machine, variable):
    done = machine.job("a_setting_comes_after_the_first_lookup", variable, status=78)
    assert f"{variable} was set after" in done.stderr
    assert "must be set when the process starts" in done.stderr


@pytest.mark.unemulated("its jobs run side by side")
def test_a_call_that_cannot_wake_the_job_never_reaches_the_driver(
    machine, start_member
):
    machine.cards = "256M"
    command = [machine.jobs, "a_call_that_cannot_wake_the_job_never_reaches_the_driver"]
    variables = machine.environment(POOL_WAKE_TIMEOUT_MS=0, **NAPPING)
    with started(command, env=variables) as job:
        assert job.stdout.readline() == "asleep\n"
        neighbour = start_member("sleeper", preload=[])
        assert neighbour("take", 64)
        assert neighbour("take", neighbour("free") - 2)
        print(file=job.stdin, flush=True)
        assert job.stdout.readline() == "refused\n"
        neighbour.finish()
        job.communicate("\n")
    assert job.returncode == 0


@pytest.mark.parametrize("route", ["linked", "default"])
def test_another_preload_still_gets_its_calls(machine, route):
    job = "another_preload_still_gets_its_calls"
    machine.job(job, route, **with_forwarder(machine), **NAPPING)


@pytest.mark.parametrize("settings", [{}, NAPPING], ids=["off", "on"])
def test_a_weak_reference_gets_the_drivers_call_or_an_error(machine, settings):
    program = machine.programs / "weak_job"
    assert machine.run(program, **settings).stdout == "0 801\n"
    (machine.folder / "libcuda.so.1").write_text("not a library")
    done = machine.run(program, LD_LIBRARY_PATH=machine.folder, **settings)
    assert done.stdout == "303 303\n"


@pytest.mark.parametrize("way", ["linked", "lookup"])
def test_a_plugin_wakes_the_job(machine, way):
    plugin = machine.programs / f"libunseen_{way}.so"
    machine.job("a_plugin_wakes_the_job", plugin, **NAPPING)


@pytest.mark.parametrize(
    ("job", "way", "symbol"),
    [
        ("a_lazy_plugin", "future", "cuFutureRead"),
        pytest.param(
            "a_deeply_bound_plugin", "linked", "cuMemcpyDtoH_v2", marks=unsanitized
        ),
        pytest.param("a_deeply_bound_plugin", "lookup", "dlsym", marks=unsanitized),
    ],
)
def test_a_plugin_that_is_bound_past_the_gate_keeps_the_job_awake(
    machine, job, way, symbol
):
    plugin = machine.programs / f"libunseen_{way}.so"
    machine.job(f"{job}_keeps_the_job_awake", plugin, **NAPPING)
    assert (
        f"{plugin.name} can reach the driver unseen, by {symbol}" in machine.messages()
    )


@pytest.mark.parametrize(
    ("job", "reason"),
    [
        ("a_newer_allocation_call", "cuMemAlloc has a form that is newer"),
        ("running_out_of_stubs", "the job uses more driver functions than"),
    ],
)
def test_a_lookup_that_the_gate_cannot_cover_keeps_the_job_awake(machine, job, reason):
    front = with_front(machine)
    machine.job(f"{job}_keeps_the_job_awake", **front, **NAPPING)
    assert f"because {reason}" in machine.messages()
