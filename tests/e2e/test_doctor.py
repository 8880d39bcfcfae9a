"""`vrampool doctor`, on simulated cards and on none."""

import json
import re
import shutil
import subprocess

import pytest
from support.build import BUILD

FAILED, UNAVAILABLE, USAGE = 70, 69, 64
KERNELS = BUILD / "src/cli/doctor/kernels.h"

slow_workers = pytest.mark.unsanitized(
    "its workers replace the preloads, and start too slowly"
)


class Report(dict):
    def check(self, name):
        (check,) = (c for c in self["checks"] if c["id"] == name)
        return check["verdict"], check["detail"]

    def named(self, verdict):
        return {c["id"] for c in self["checks"] if c["verdict"] == verdict}


@pytest.fixture
def doctor(machine):
    def run(*flags, **settings):
        command = machine.library.with_name("vrampool")
        return machine.run(command, "doctor", *flags, **settings).stdout

    return run


@pytest.fixture
def report(doctor):
    return lambda *flags, **settings: Report(
        json.loads(doctor("--json", *flags, **settings))
    )


@slow_workers
def test_the_simulator_keeps_its_own_rules_and_kernels_are_skipped(machine, report):
    machine.cards = "4G,4G"
    found = report(POOL_LIMIT="1G", SIMGPU_STATS=machine.folder / "stats")
    assert found["card"]["simulated"]
    assert found["card"]["total_bytes"] == 4 << 30
    assert found.named("failed") | found.named("lenient") == set()
    kernels = {f"{backing}_races_kernels" for backing in ("driver", "vmm", "deferred")}
    assert found.named("skipped") == {
        *kernels,
        "memory_that_cublas_takes_unseen",
        "aliases_agree_after_dependent_launches",
    }
    assert all(
        c["verdict"] == "passed" for c in found["checks"] if c["group"] == "rules"
    )
    assert found.check("cap") == (
        "passed",
        "in effect: 1.00 GiB of 4.00 GiB; more is refused",
    )
    assert found.check("does_unmapping_wait") == (
        "noted",
        "cuMemSetAccess: no; cuMemUnmap: no",
    )
    assert found.check("blocks_and_graphs_outlast_a_sleep")[0] == "passed"
    assert found.check("read_only_pages_can_be_copied")[0] == "passed"
    assert found.check("are_fresh_pages_uniform")[1].startswith("8 of 8 are")
    assert "s/GiB to sleep" in found.check("speed_of_sleep_and_wake")[1]
    assert sum(found["counts"].values()) == len(found["checks"])

    stats = map(json.loads, (machine.folder / "stats").read_text().splitlines())
    assert max(d["peak_used_bytes"] for s in stats for d in s["devices"]) <= 128 << 20
    assert not machine.log.exists()


@slow_workers
def test_a_floor_in_the_environment_takes_nothing_from_the_card(machine, report):
    report(GROWTH_MODE="fixed", SIMGPU_STATS=machine.folder / "stats")
    stats = map(json.loads, (machine.folder / "stats").read_text().splitlines())
    assert max(d["peak_used_bytes"] for s in stats for d in s["devices"]) <= 128 << 20


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ({"preload": []}, "does not name libvrampool.so"),
        ({"preload": ["/nowhere/libvrampool.so"]}, "check the path"),
        ({"POOL_DISABLE": 1}, "POOL_DISABLE"),
    ],
    ids=["cleared", "mistyped", "disabled"],
)
@slow_workers
def test_a_cap_that_has_silently_vanished_is_shown(report, settings, reason):
    found = report(POOL_FRACTION="0.5", status=FAILED, **settings)
    assert found.named("failed") == {"preload", "cap"}
    assert reason in found.check("preload")[1]
    assert "12.00 GiB is set, but a job sees 24.00 GiB" in found.check("cap")[1]


@slow_workers
def test_with_no_preload_and_no_cap_it_says_so_and_still_checks_the_pool(doctor):
    text = doctor(preload=[])
    assert "preload: not in effect" in text
    assert "cap: none is set" in text
    assert "passed   vmm ipc" in text
    assert "(simulated)" in text


@slow_workers
def test_a_bad_setting_is_quoted_safely(report):
    found = report(POOL_LIMIT='6"\\\x1b', status=FAILED)
    assert "POOL_LIMIT" in found.check("preload")[1]
    assert found.check("vmm_ipc")[0] == "passed"


@slow_workers
def test_what_the_card_lacks_is_skipped_and_never_passed(report):
    found = report(SIMGPU_DENY="vmm,pools", SIMGPU_DRIVER_VERSION=12040)
    assert not any(found["card"]["features"].values())
    assert found.check("vmm_ipc") == ("skipped", "needs virtual memory management")
    assert found.check("a_fence_covers_its_context")[0] == "skipped"
    assert found.check("driver_ipc")[0] == "passed"
    assert set(found["costs"]) == {
        "alloc_pages",
        "free_pages",
        "small_block",
        "get_info",
    }


@pytest.mark.parametrize("missing", ["card", "device"])
@slow_workers
def test_without_a_card_nothing_passes_but_the_preload(report, missing):
    if missing == "card":
        found = report(CUDA_VISIBLE_DEVICES="-1", status=UNAVAILABLE)
    else:
        found = report("--device", 3, status=UNAVAILABLE)
    assert found["card"] is None
    assert found.named("passed") == {"preload"}
    assert found["counts"]["skipped"] == len(found["checks"]) - 1


@slow_workers
def test_a_misbehaving_driver_fails_one_check_and_the_rest_go_on(report):
    found = report(SIMGPU_FAIL="cuGraphLaunch:1:999", status=FAILED)
    assert found.named("failed") == {
        "graphs_draw_on_a_reserve",
        "blocks_and_graphs_outlast_a_sleep",
    }
    assert (
        "cuGraphLaunch gave CUDA_ERROR_UNKNOWN"
        in found.check("graphs_draw_on_a_reserve")[1]
    )
    assert found.check("ipc_opens_are_counted")[0] == "passed"


@slow_workers
def test_a_card_that_spoils_a_sleep_fails_and_one_that_refuses_is_skipped(report):
    found = report(SIMGPU_BAD_COPIES="to_device", status=FAILED)
    verdict, detail = found.check("blocks_and_graphs_outlast_a_sleep")
    assert verdict == "failed" and "changed the bytes of a page" in detail
    found = report(SIMGPU_INTEGRATED=1)
    verdict, detail = found.check("blocks_and_graphs_outlast_a_sleep")
    assert verdict == "skipped" and "is integrated" in detail


@slow_workers
def test_a_crash_fails_its_check_and_the_report_is_still_whole(machine, report):
    preload = [machine.library, machine.programs / "libdeferred_crash.so"]
    found = report(preload=preload, status=FAILED)
    assert found.named("failed") == {"deferred_races_fills", "deferred_races_kernels"}
    assert "Killed" in found.check("deferred_races_fills")[1]


@slow_workers
def test_a_nearly_full_card_skips_what_does_not_fit(machine, report):
    machine.cards = "24M"
    assert report().check("page_calls") == (
        "skipped",
        "the card has too little free memory",
    )


@slow_workers
def test_the_simulator_loads_its_costs_from_a_report(machine, report):
    sent = report()
    assert sent["costs"]["create"] == {"first_page_ns": 29000, "further_page_ns": 1812}
    assert len(sent["costs"]) == 12
    for i, cost in enumerate(sent["costs"].values()):
        cost["first_page_ns"] += 1000 + i
        cost["further_page_ns"] *= 3
    path = machine.folder / "card.json"
    path.write_text(json.dumps(sent))
    assert report(SIMGPU_COSTS=path)["costs"] == sent["costs"]


@pytest.mark.parametrize(
    "text",
    [
        "",
        '{"costs": {}}',
        '{"costs": {"map": 5}}',
        '{"costs": {"map": {"first_page_ns": -1, "further_page_ns": 0}}}',
        '{"costs": {"map": {"first_page_ns": 1.5, "further_page_ns": 0}}}',
        '{"costs": {"map": {"first_page_ns": 1',
    ],
)
def test_the_simulator_refuses_a_bad_report(machine, text):
    (machine.folder / "card.json").write_text(text)
    done = machine.job("use_a_little_memory", SIMGPU_COSTS="card.json", status=1)
    assert "SIMGPU_COSTS" in done.stderr


@slow_workers
def test_it_can_simulate_a_card_itself(report):
    found = report(
        "--simulate", "1G,2G", "--device", 1, preload=[], LD_LIBRARY_PATH=None
    )
    assert found["card"]["total_bytes"] == 2 << 30
    assert found.check("preload")[0] == "passed"


@pytest.mark.parametrize("flags", [["--device", "x"], ["--device", "-1"], ["operand"]])
@slow_workers
def test_misuse_exits_with_64(doctor, flags):
    assert doctor(*flags, status=USAGE) == ""


@pytest.mark.skipif(not shutil.which("ptxas"), reason="needs the CUDA toolkit")
@pytest.mark.parametrize(
    ("kernel", "entry", "architecture"),
    [
        ("SLOW_FILL", b"slow_fill", "sm_75"),
        ("SLOW_FILL", b"slow_fill", "sm_90"),
        ("SLOW_COPY", b"slow_copy", "sm_75"),
        ("SLOW_COPY", b"slow_copy", "sm_90"),
        ("DEPENDENT_COPY", b"slow_copy", "sm_90"),
    ],
)
def test_the_kernels_assemble(tmp_path, kernel, entry, architecture):
    (quoted,) = re.findall(f'#define {kernel}_PTX "(.*)"', KERNELS.read_text())
    assert ("griddepcontrol.wait" in quoted) == (kernel == "DEPENDENT_COPY")
    source, binary = tmp_path / "kernel.ptx", tmp_path / "kernel.cubin"
    source.write_text(quoted.replace("\\n", "\n"))
    subprocess.run(
        ["ptxas", "-Werror", "-arch", architecture, "-o", binary, source], check=True
    )
    assert entry in binary.read_bytes()
