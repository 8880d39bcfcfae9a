"""Settings, the log and the trace."""

import csv
import datetime
import os
import re
import signal
import socket

import pytest

MIB = 1 << 20
JOB = "use_a_little_memory"
DEVICE_FIELDS = [
    "device",
    "total_bytes",
    "cap_bytes",
    "live_bytes",
    "peak_live_bytes",
    "held_bytes",
    "peak_held_bytes",
    "pool_free_bytes",
    "largest_free_bytes",
    "stranded_bytes",
    "fragmentation_percent",
    "peak_fragmentation_percent",
    "allocations",
    "frees",
    "pool_hits",
    "refusals",
    "defrag_passes",
    "at_peak",
    "frameworks",
]


def test_by_default_a_short_summary_goes_to_stderr_and_leads_with_the_peak(machine):
    done = machine.job(JOB, POOL_LOG=None)
    assert done.stdout == machine.job(JOB, preload=[]).stdout
    lines = done.stderr.splitlines()
    assert re.search(r"peak 500\.0 MiB live.*fragmentation index 0\.0%", lines[0])
    assert len(lines) <= 12
    assert max(map(len, lines)) <= 100


def test_json_records_have_the_promised_fields(machine):
    machine.job(JOB, RANK=3, SLURM_PROCID=9, POOL_FRACTION=0.5)
    start, summary = machine.records()
    for record, kind in ((start, "start"), (summary, "summary")):
        assert (record["schema"], record["type"], record["rank"]) == (1, kind, 3)
        assert record["host"] == socket.gethostname()
        written = datetime.datetime.strptime(record["time"], "%Y-%m-%dT%H:%M:%S.%f%z")
        assert abs(written.timestamp() - machine.log.stat().st_mtime) < 3600

    device = machine.device()
    assert set(DEVICE_FIELDS) <= set(device)
    assert device["cap_bytes"] * 2 == device["total_bytes"] == 24 << 30
    assert (device["live_bytes"], device["peak_live_bytes"]) == (100 * MIB, 500 * MIB)
    assert (
        device["at_peak"]["live_bytes"] == device["at_peak"]["held_bytes"] == 500 * MIB
    )


def test_any_program_name_stays_valid_json(machine):
    link = machine.folder / os.fsdecode(b'a"\\\n\x1b\xff\xc3\xa9')
    link.symlink_to(machine.jobs)
    machine.run(link, JOB)
    assert machine.records("summary")[0]["program"] == 'a"\\\n\x1b\ufffd\u00e9'


def test_samples_survive_a_kill(machine):
    with machine.paused_job(
        "hold_memory", 64, status=-signal.SIGKILL, POOL_LOG_INTERVAL_MS=5
    ) as job:
        machine.wait_for(
            lambda: sum(bool(r["devices"]) for r in machine.records("sample")) > 3
        )
        job.kill()
    assert machine.records("sample")[-1]["devices"][0]["live_bytes"] == 64 * MIB


@pytest.mark.parametrize(
    ("level", "expected"),
    [
        ("off", set()),
        ("error", {"oom"}),
        ("warn", {"oom", "message"}),
        ("summary", {"oom", "message", "start", "summary"}),
    ],
)
def test_each_level_adds_records(machine, level, expected):
    machine.log.touch()
    machine.job("expect_refusals", 99999, POOL_LOG_LEVEL=level, POOL_LIMTI="1G")
    assert {record["type"] for record in machine.records()} == expected


def test_a_near_miss_gets_a_hint_and_other_names_do_not(machine):
    machine.job(JOB, POOL_FRACTON=0.5, POOL_SIZE=10)
    assert re.fullmatch(
        r"POOL_FRACTON .* did you mean POOL_FRACTION\?", machine.messages()
    )


@pytest.mark.parametrize("value", ["-1", "nan", "0", "80", "half"])
def test_a_bad_value_ends_the_job_with_78(machine, value):
    done = machine.job(JOB, status=78, POOL_FRACTION=value, POOL_LOG_LEVEL="off")
    assert f'POOL_FRACTION="{value}"' in done.stderr
    assert "such as 0.8 or 80%" in done.stderr


def test_settings_outlive_a_cleared_environment(machine):
    machine.job("clear_the_environment_first", POOL_LIMIT="1G")
    assert machine.device()["cap_bytes"] == 1 << 30


@pytest.mark.unsanitized("runs a program of the system")
def test_only_an_explicit_auto_growth_stops_the_frameworks_grab(machine):
    def variables(**settings):
        return machine.run("env", **settings).stdout.splitlines()

    assert "TF_FORCE_GPU_ALLOW_GROWTH=true" not in variables()
    chosen = variables(GROWTH_MODE="Auto-Growth", XLA_PYTHON_CLIENT_PREALLOCATE="true")
    assert "TF_FORCE_GPU_ALLOW_GROWTH=true" in chosen
    assert "XLA_PYTHON_CLIENT_PREALLOCATE=true" in chosen


def test_a_log_path_takes_placeholders_and_makes_its_folders(machine):
    machine.job(JOB, POOL_LOG="new/%j/%h-%r-%p.txt", SLURM_JOB_ID="a/7", SLURM_PROCID=2)
    (log,) = (machine.folder / "new/a_7").iterdir()
    assert re.fullmatch(re.escape(socket.gethostname()) + r"-2-\d+\.txt", log.name)
    assert "peak 500.0 MiB live" in log.read_text()


def test_a_folder_gets_a_file_per_process_and_a_file_is_shared(machine):
    for _ in range(2):
        machine.job(JOB, POOL_LOG="logs/", POOL_LOG_FORMAT="json")
        machine.job(JOB)
    assert len(list(machine.folder.glob("logs/vrampool-*.jsonl"))) == 2
    assert len(machine.records("summary")) == 2


@pytest.mark.parametrize("path", ["/dev/full", "/dev/null/log"])
def test_an_unwritable_log_falls_back_to_stderr(machine, path):
    text = machine.job(JOB, POOL_LOG=path, POOL_TRACE=path).stderr
    assert f"cannot write POOL_LOG {path}" in text
    assert f"cannot write POOL_TRACE {path}" in text
    assert "peak 500.0 MiB live" in text


def test_a_closed_pipe_on_stderr_does_not_kill_the_job(machine):
    reader, writer = os.pipe()
    os.close(reader)
    machine.job(JOB, POOL_LOG=None, options={"stderr": writer})
    os.close(writer)


def test_the_log_never_lands_in_a_file_of_the_jobs(machine):
    machine.job("reuse_every_descriptor", "own.txt")
    assert (machine.folder / "own.txt").read_text() == ""
    assert len(machine.records("summary")) == 1


def test_the_trace_has_every_call_and_erases_no_other_trace(machine):
    for _ in range(2):
        machine.job(JOB, POOL_TRACE="trace.csv")
    traces = sorted(machine.folder.glob("trace*.csv"))
    assert len(traces) == 2
    for trace in traces:
        rows = list(csv.reader(trace.read_text().splitlines()))
        assert [row[:5] for row in rows] == [
            ["op", "id", "bytes", "stream", "device"],
            ["alloc", "1", str(100 * MIB), "0", "0"],
            ["alloc", "2", str(400 * MIB), "0", "0"],
            ["free", "2", str(400 * MIB), "0", "0"],
        ]
