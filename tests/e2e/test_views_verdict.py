"""The doctor's checks of views, and how their verdict reaches a job."""

import json

import pytest

FAILED = 70
JOB = "alternating_workloads_do_not_drift"
FALLBACK = "moves pages instead of building views"
ALL = {
    "aliases_agree_after_copies",
    "aliases_agree_after_fills",
    "aliases_agree_after_kernels",
    "aliases_agree_across_streams",
    "aliases_agree_after_dependent_launches",
    "an_alias_outlives_the_other",
}

pytestmark = pytest.mark.unsanitized(
    "the doctor's workers replace the preloads, and start too slowly"
)


def command(machine, *arguments, **settings):
    return machine.run(machine.library.with_name("vrampool"), *arguments, **settings)


def examine(machine, **settings):
    """The checks that are of views or have failed, by id; and the advice."""
    done = command(machine, "doctor", "--json", **settings)
    assert "GPU-" not in done.stdout
    checks = json.loads(done.stdout)["checks"]
    return {
        c["id"]: c for c in checks if c["group"] == "views" or c["verdict"] == "failed"
    }, done.stderr


def named(checks, verdict):
    return {name for name, check in checks.items() if check["verdict"] == verdict}


def verdicts(machine):
    return list(machine.state.glob("*.no-views"))


def messages_of_a_job(machine, **settings):
    machine.log.unlink(missing_ok=True)
    machine.job(JOB, **{"POOL_BACKING": "vmm", **settings})
    return machine.messages()


@pytest.fixture
def verdict(machine):
    """The file that a failed check has left for device 0."""
    examine(machine, SIMGPU_BAD_ALIASES="fills", status=FAILED)
    (path,) = verdicts(machine)
    return path


def test_a_sound_card_passes_and_gets_no_file(machine):
    checks, advice = examine(machine, SIMGPU_COMPUTE_MAJOR=9)
    assert named(checks, "passed") == ALL
    assert "views" not in advice
    assert not verdicts(machine)


@pytest.mark.parametrize(
    "settings", [{}, {"SIMGPU_COMPUTE_MAJOR": 9, "SIMGPU_DRIVER_VERSION": 11070}]
)
def test_dependent_launches_need_a_new_card_and_driver(machine, settings):
    checks, _ = examine(machine, **settings)
    check = checks["aliases_agree_after_dependent_launches"]
    assert check["verdict"] == "skipped"
    assert "needs programmatic dependent launch" in check["detail"]
    assert not verdicts(machine)


@pytest.mark.parametrize(
    ("fault", "endings"),
    [
        ("copies", {"copies", "streams"}),
        ("fills", {"fills"}),
        ("kernels", {"kernels", "streams", "launches"}),
        ("dependent", {"launches"}),
        ("unmapping", {"other"}),
    ],
)
def test_each_fault_fails_its_own_checks(machine, fault, endings):
    checks, advice = examine(
        machine, SIMGPU_BAD_ALIASES=fault, SIMGPU_COMPUTE_MAJOR=9, status=FAILED
    )
    failed = named(checks, "failed")
    assert {name.rsplit("_", 1)[1] for name in failed} == endings
    assert named(checks, "passed") == ALL - failed
    if fault != "unmapping":
        assert all("at one address all is well" in checks[n]["detail"] for n in failed)
    (path,) = verdicts(machine)
    assert all(name in path.read_text() for name in failed)
    assert str(path) in advice
    assert "POOL_VMM_VIEWS=0" in advice


def test_a_driver_that_refuses_aliases_fails_only_those_checks(machine):
    checks, _ = examine(
        machine, SIMGPU_DENY="aliases", SIMGPU_COMPUTE_MAJOR=9, status=FAILED
    )
    assert named(checks, "failed") == ALL
    assert "cuMemMap gave CUDA_ERROR_NOT_SUPPORTED" in checks[min(ALL)]["detail"]
    assert verdicts(machine)


def test_a_job_moves_pages_after_a_failed_check(machine, verdict):
    machine.job(
        "scattered_memory_serves_one_block",
        "moved",
        POOL_BACKING="vmm",
        POOL_LIMIT="1G",
    )
    messages = machine.messages()
    assert FALLBACK in messages
    assert "vrampool doctor" in messages
    assert str(verdict) in messages
    assert verdict.name == f"{machine.device()['uuid']}-13000.no-views"


def test_the_verdict_yields_to_the_setting_and_covers_one_card_and_driver(
    machine, verdict
):
    assert not messages_of_a_job(machine, POOL_VMM_VIEWS=1)
    assert not messages_of_a_job(machine, POOL_BACKING="driver")
    assert not messages_of_a_job(machine, SIMGPU_DRIVER_VERSION=13010)
    assert not messages_of_a_job(
        machine, SIMGPU_CARDS="24G,24G", SIMGPU_STATE=None, CUDA_VISIBLE_DEVICES=1
    )
    assert FALLBACK in messages_of_a_job(machine)


def test_views_can_be_turned_off_without_a_warning(machine):
    assert not messages_of_a_job(machine, POOL_VMM_VIEWS="off")
    messages = messages_of_a_job(machine, POOL_VMM_VIEWS="off", POOL_LOG_LEVEL="debug")
    assert f"{FALLBACK}, because POOL_VMM_VIEWS is off" in messages


def test_only_a_complete_pass_removes_the_verdict(machine, verdict):
    checks, _ = examine(machine, SIMGPU_CARDS="12M", SIMGPU_STATE=None)
    assert named(checks, "skipped") == ALL
    assert verdict.exists()

    _, advice = examine(machine)
    assert f"{verdict} has been removed" in advice
    assert not messages_of_a_job(machine)


def test_readers_of_the_state_folder_pass_over_the_verdict(machine, verdict):
    machine.job(JOB, POOL_LOG=f"{machine.state}/", POOL_LOG_FORMAT="json")
    for reader in (["report", machine.state], ["top", "--once"], ["metrics"]):
        assert command(machine, *reader, preload=[]).stderr == ""
    assert verdict.exists()


def test_a_verdict_that_cannot_be_saved_says_so(machine):
    (machine.folder / "file").touch()
    _, advice = examine(
        machine,
        SIMGPU_BAD_ALIASES="fills",
        POOL_STATE_DIR=machine.folder / "file",
        status=FAILED,
    )
    assert "cannot use the state folder" in advice
    assert "jobs cannot be told so; set POOL_VMM_VIEWS=0" in advice


def test_a_link_in_the_verdicts_place_is_not_followed(machine, verdict):
    other = machine.folder / "other"
    other.write_text("kept")
    verdict.unlink()
    verdict.symlink_to(other)
    examine(machine, SIMGPU_BAD_ALIASES="fills", status=FAILED)
    assert other.read_text() == "kept"
    assert not verdict.is_symlink()
