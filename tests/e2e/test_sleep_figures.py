"""What the log, the state file and the commands say about sleep and spill."""

import contextlib
import json
import os
import re
import signal
import subprocess

import pytest
from support.build import BUILD
from support.member import Member
from support.processes import started

MIB = 1 << 20
SLEEPY = {"POOL_SLEEP": "auto", "POOL_SLEEP_MS": 10, "POOL_IDLE_MS": 40}
JOB = "described_sleeper"


def command(machine, *arguments):
    return machine.run(BUILD / "vrampool", *arguments, preload=[]).stdout


def top_row(machine, member):
    rows = json.loads(command(machine, "top", "--json"))["rows"]
    return next((row for row in rows if row["pid"] == member.process.pid), {})


def state_of(machine, member):
    return (top_row(machine, member).get("sleep") or {}).get("state")


def metrics_of(machine, member):
    series = rf'^vrampool_(\w+)\{{.*pid="{member.process.pid}".*\}} (\S+)$'
    found = re.findall(series, command(machine, "metrics"), re.MULTILINE)
    return {name: float(value) for name, value in found}


def put_to_sleep(machine, member, mib):
    assert member("take", mib)
    machine.wait_for(lambda: member("sleeping") == mib)


def test_a_job_without_sleep_or_spill_is_told_of_neither(machine, start_member):
    text = machine.folder / "log.txt"
    settings = {"POOL_LOG_LEVEL": "events", "POOL_LOG_INTERVAL_MS": 10}
    job = start_member("sleeper", POOL_LOG=text, **settings)
    assert job("take", 10)
    machine.wait_for(lambda: "sample at" in text.read_text())
    assert top_row(machine, job)["sleep"] is None
    assert "process_asleep" not in metrics_of(machine, job)
    assert not re.search("asleep|spill|wait", command(machine, "top").split("\n")[0])
    job.finish()
    assert not re.search("sleep|spill|wake|priority", text.read_text(), re.IGNORECASE)


def test_json_has_each_sleep_and_wake_and_the_totals(machine, start_member):
    job = start_member(JOB, **SLEEPY, POOL_PRIORITY="low", POOL_HOST_LIMIT="1G")
    put_to_sleep(machine, job, 20)
    job("cycle", 3)
    machine.wait_for(lambda: job("sleeping") == 20)
    job.finish()
    (start,), (summary,) = machine.records("start"), machine.records("summary")
    assert (start["sleep_mode"], start["sleep_ms"]) == ("auto", 10)
    assert (start["priority"], start["host_limit_bytes"]) == ("low", 1024 * MIB)

    totals, wakes = summary["sleep"], machine.records("wake")
    assert totals["state"] == "asleep" and totals["failed_sleeps"] == 0
    assert totals["sleeps"] - 1 == totals["wakes"] == len(wakes) >= 3
    assert [r["sleep"]["wakes"] for r in wakes] == list(range(1, len(wakes) + 1))
    ended = sum(wake["asleep_seconds"] for wake in wakes)
    assert totals["asleep_seconds"] == pytest.approx(
        ended + totals["state_seconds"], abs=0.1
    )
    whole = [r for r in machine.records("sleep") if r["sleeping_bytes"] == 20 * MIB]
    assert (whole[0]["trigger"], whole[0]["staying"]) == ("timeout", [])
    device = machine.device()
    assert device["sleeping_bytes"] == device["live_bytes"] == 20 * MIB
    assert device["held_bytes"] == device["spilled_bytes"] == 0


def test_the_text_log_says_what_stays_once_and_counts_the_rest(machine, start_member):
    text = machine.folder / "log.txt"
    job = start_member(JOB, **SLEEPY, POOL_LOG=text)
    assert job("take", 2)
    job("cycle", 20)
    job("map", 32)
    job("cycle", 10)
    assert job("manage", 48) == 0
    job("cycle", 10)
    job.finish()
    said = text.read_text()
    assert said.count("went to sleep") == said.count("woke at") == 3
    assert "on the card    32.0 MiB mapped by the job itself\n" in said
    assert "48.0 MiB of managed memory" in said and "expandable_segments" in said
    assert "warning" not in said
    assert (
        int(re.search(r"  sleep +\d+ sleeps, (\d+) wakes; \S+ s asleep", said)[1]) >= 40
    )


def test_an_obstacle_is_one_warning_however_often_it_is_met(machine, start_member):
    job = start_member(JOB, **SLEEPY, SIMGPU_INTEGRATED=1)
    assert job("take", 2)
    for _ in range(3):
        machine.run(BUILD / "vrampool", "sleep", job.process.pid, preload=[], status=6)
    job.finish()
    (warning,) = machine.records("message")
    assert warning["level"] == "warn" and "integrated" in warning["text"]
    totals = machine.records("summary")[0]["sleep"]
    assert totals["failed_sleeps"] >= 3 and totals["sleeps"] == 0
    assert not machine.records("sleep")


def test_failing_calls_do_not_flood_the_log(machine, start_member):
    machine.cards = "256M"
    job = start_member(JOB, **SLEEPY, POOL_WAKE_TIMEOUT_MS=0)
    put_to_sleep(machine, job, 160)
    assert start_member(preload=[])("take", 160)
    assert all(job("touch") for _ in range(20))
    job.finish()
    errors = [r["text"] for r in machine.records("message") if r["level"] == "error"]
    assert len(errors) == 5 and errors[-1].endswith("(16 wakes have failed so far)")
    assert machine.records("summary")[0]["sleep"]["failed_wakes"] == 20


def test_top_and_the_metrics_follow_a_sleep_and_a_wait(machine, start_member):
    machine.cards = "256M"
    job = start_member(JOB, **SLEEPY)
    put_to_sleep(machine, job, 160)
    machine.wait_for(lambda: metrics_of(machine, job).get("asleep_seconds_total"))
    card, _, row = command(machine, "top").splitlines()
    assert card.endswith("of which 0 B could be given back; 160.0 MiB asleep")
    assert " asleep 160.0 MiB " in row
    figures = metrics_of(machine, job)
    assert figures["sleeping_bytes"] == figures["live_bytes"] == 160 * MIB
    assert (figures["process_asleep"], figures["process_waiting"]) == (1, 0)

    holder = start_member(preload=[])
    assert holder("take", 160)
    job.send("touch")
    machine.wait_for(lambda: metrics_of(machine, job)["wake_wait_seconds_total"])
    assert re.search(r" - +\S+ +waiting \d+\.\d s ", command(machine, "top"))
    figures = metrics_of(machine, job)
    assert figures["process_asleep"] == figures["process_waiting"] == 1
    holder.finish()
    assert job.receive() == 0
    assert job("waited_ms") >= int(1000 * figures["wake_wait_seconds_total"]) - 1
    job.finish()
    assert machine.records("wake")[-1]["waited_seconds"] > 0


def test_top_follows_a_move_during_which_no_sample_is_written(machine, start_member):
    job = start_member(JOB, POOL_SLEEP="auto", POOL_SLEEP_MS=100)
    job("stop_at", 150)
    assert job("take", 256)
    machine.wait_for(lambda: job("has_stopped"))
    row = top_row(machine, job)
    assert (row["state"], row["sleep"]["state"]) == ("running", "asleep")
    assert 0 < row["sleeping_bytes"] < 256 * MIB
    assert row["sleeping_bytes"] + row["held_bytes"] == 256 * MIB
    job("stop_at", 0)
    job.finish()


def test_a_job_that_only_launches_is_not_idle(machine, start_member):
    job = start_member("sleeper", POOL_SLEEP="manual")
    assert job("take", 2)
    machine.wait_for(lambda: (top_row(machine, job).get("idle_seconds") or 0) >= 0.5)
    job("busy", 1)
    machine.wait_for(lambda: top_row(machine, job)["idle_seconds"] == 0)
    job("busy", 0)
    job.finish()


def test_the_context_is_measured_while_the_job_sleeps(machine, start_member):
    sizes = {"SIMGPU_CONTEXT_BYTES": "100M", "SIMGPU_MODULE_BYTES": "50M"}
    job = start_member(JOB, **SLEEPY, **sizes, POOL_LIMIT="1G", POOL_LOG_INTERVAL_MS=50)

    def await_context(mib):
        # The job measures twice a second, so 200 samples give it 20 chances.
        end = len(machine.records("sample")) + 200
        while not any(
            device["overhead_bytes"] == mib * MIB
            for sample in machine.records("sample")[-1:]
            for device in sample["devices"]
        ):
            count = len(machine.records("sample"))
            assert count < end
            machine.wait_for(lambda n=count: len(machine.records("sample")) > n)

    assert job("take", 200) and job("load") == 0
    machine.wait_for(lambda: job("sleeping") == 200)
    await_context(150)
    assert job("unload") == 0
    await_context(100)
    assert job("sleeping") == 200


def test_spill_is_shown_apart_from_what_is_held(machine, start_member):
    job = start_member(JOB, POOL_SPILL="128M", POOL_LIMIT="256M")
    assert job("take", 200) and job("take", 100) and not job("take", 200)
    mib = job("spilled")
    assert 44 <= mib <= 128
    machine.wait_for(lambda: top_row(machine, job).get("spilled_bytes") == mib * MIB)
    card, _, row = command(machine, "top").splitlines()
    assert f": {300 - mib}.0 MiB of 24.00 GiB held" in card
    assert card.endswith(f"; {mib}.0 MiB spilled") and f" spilled {mib}.0 MiB " in row
    figures = metrics_of(machine, job)
    assert figures["live_bytes"] == figures["held_bytes"] + figures["spilled_bytes"]
    assert figures["peak_spilled_bytes"] == mib * MIB
    job.finish()
    assert machine.records("start")[0]["spill_bytes"] == 128 * MIB
    device, refusal = machine.device(), machine.records("oom")[-1]
    assert device["peak_spilled_bytes"] == refusal["spilled_bytes"] == mib * MIB
    assert device["peak_with_spill_bytes"] == 300 * MIB
    assert device["spill_limit_bytes"] == 128 * MIB
    assert "needs at least 500.0 MiB" in refusal["advice"]


def test_run_says_that_a_killed_job_was_asleep(machine):
    run = [BUILD / "vrampool", "run", "--", machine.jobs, JOB]
    variables = machine.environment(preload=[], **SLEEPY)
    with started(run, env=variables, stderr=subprocess.PIPE) as process:
        put_to_sleep(machine, Member(process), 20)
        (row,) = json.loads(command(machine, "top", "--json"))["rows"]
        os.kill(row["pid"], signal.SIGKILL)
        said = process.communicate()[1]
    assert process.returncode in (-signal.SIGKILL, 128 + signal.SIGKILL)
    assert "on the host    20.0 MiB asleep at the end\n" in said
    assert "; last seen asleep\n" in said
    report = command(machine, "report", machine.state)
    assert "with 20.0 MiB live, while it was asleep" in report


@pytest.mark.unsanitized("a sanitizer needs more stack")
@pytest.mark.parametrize("log_format", ["text", "json"])
def test_a_wake_and_the_summary_fit_a_small_stack(machine, start_member, log_format):
    job = start_member(JOB, **SLEEPY, POOL_LOG_FORMAT=log_format, LD_BIND_NOW=1)
    put_to_sleep(machine, job, 4)
    job.send("small_stack")
    job.finish()
    assert re.search(
        r'woke at.* wakes?; |"wake".*"summary"', machine.log.read_text(), re.S
    )


def test_a_sample_of_many_cards_still_fits_with_its_totals(machine):
    sample = {}

    def has_all_cards():
        (file,) = machine.state.glob("*.state")
        with contextlib.suppress(ValueError):  # It is being written.
            sample.update(json.loads(file.read_bytes()[-48 * 1024 :].split(b"\0")[0]))
        return sum(device["refusals"] for device in sample.get("devices", [])) == 28

    machine.cards = ",".join(["24G"] * 28)
    settings = {"POOL_SLEEP": "manual", "POOL_SPILL": "1G"}
    with machine.paused_job("be_refused_on_every_card", **settings):
        machine.wait_for(has_all_cards)
    assert sample["sleep"]["state"] == "awake"
