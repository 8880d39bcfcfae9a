"""A busy stream has a lock of its own, and nothing else about it differs."""

import json
import signal

import pytest

VMM = {"POOL_BACKING": "vmm"}


def test_peaks_and_counts_are_exact_over_several_streams(machine):
    done = machine.job("peaks_are_exact_over_several_streams", **VMM)
    device = machine.device()
    for counter in [device, *device["holders"], *device["routes"]]:
        assert counter["peak_live_bytes"] == int(done.stdout)
        assert counter["allocations"] == 300_000
    assert sum(size["allocations"] for size in device["sizes"]) == 300_000


def test_a_trace_has_every_request(machine):
    trace = machine.folder / "trace.csv"
    machine.job("a_busy_streams_frees_go_back_at_idle", POOL_TRACE=trace, **VMM)
    operations = [line.split(",")[0] for line in trace.read_text().splitlines()]
    assert operations.count("alloc") == operations.count("free") == 3000


@pytest.mark.parametrize(
    "job",
    [
        "a_busy_streams_frees_serve_the_whole_cap",
        "a_busy_streams_frees_go_back_at_idle",
        "a_busy_streams_blocks_are_ordinary_ones",
        "a_busy_stream_is_refused_a_free_in_its_capture",
    ],
)
def test_a_busy_stream(machine, job):
    machine.job(job, POOL_LIMIT="256M", POOL_IDLE_MS=20, **VMM)


def test_a_killed_jobs_last_requests_are_in_its_state_file(machine):
    done = machine.job("a_busy_stream_is_killed", status=-signal.SIGKILL, **VMM)
    command = machine.library.with_name("vrampool")
    report = machine.run(command, "report", "--json", machine.state, preload=[])
    (device,) = json.loads(report.stdout)["rows"]
    assert done.stdout.split() == [
        str(device[n]) for n in ("live_bytes", "allocations")
    ]


@pytest.mark.parametrize("streams", ["own", "per-thread", "shared"])
def test_threads_keep_their_data(machine, streams):
    machine.job("threads_keep_their_data", streams, POOL_IDLE_MS=0, **VMM)
