"""The command's reports and replays, on what real PyTorch leaves behind."""

import json
import subprocess

import pytest

MIB = 1 << 20
JOB = "torch_reported.py"


def ask(launch, *arguments):
    """Runs the command in the job's environment, and returns its JSON."""
    command = [launch["args"][0], *map(str, arguments), "--json"]
    done = subprocess.run(**{**launch, "args": command}, check=True)
    return json.loads(done.stdout)


def test_torchrun_with_a_killed_rank_gives_one_report_with_both_peaks(torch, tmp_path):
    logs = tmp_path / "logs"
    launch = torch.launch(JOB, "rank", card="24G,24G", POOL_LOG=logs / "%r.jsonl")
    launch["args"][-2:-2] = ["-m", "torch.distributed.run", "--nproc-per-node=2"]
    launch["args"][-2:-2] = ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0"]
    launch["args"][-2:-2] = ["--local-addr=127.0.0.1"]
    done = subprocess.run(**launch, stderr=subprocess.PIPE)
    assert done.returncode != 0
    assert "rank 1, ended without a summary" in done.stderr

    rows = ask(launch, "report", logs)["rows"]
    assert [(row["rank"], row["state"], row["peak_live_bytes"]) for row in rows] == [
        (1, "killed", 2000 * MIB),
        (0, "exited", 1000 * MIB),
    ]


@pytest.mark.parametrize("health", ["leaks", "healthy"])
def test_kept_tensors_are_flagged_as_a_leak(torch, health):
    launch = torch.launch(JOB)
    torch.run(JOB, "train", health, POOL_LOG_INTERVAL_MS=100)
    (row,) = ask(launch, "report", torch.log)["rows"]
    leaks = [finding for finding in row["findings"] if finding["kind"] == "leak"]
    assert row["leaks"] is (health == "leaks")
    assert [leak["library"] for leak in leaks] == ["libc10_cuda.so"] * row["leaks"]


@pytest.mark.parametrize("allocator", [None, "expandable_segments:True"])
def test_a_snapshot_that_begins_mid_run_gives_pytorchs_own_peak(
    torch, tmp_path, allocator
):
    path = tmp_path / "snapshot.pickle"
    (said,) = torch.run(JOB, "snapshot", path, PYTORCH_ALLOC_CONF=allocator).said
    launch = torch.launch(JOB)

    played = ask(launch, "replay", path, "--simulate", "8G")
    assert played["allocations"] < said["allocations"]
    assert played["peak_live_bytes"] == said["peak"]
    assert played["devices"][0]["pool"]["live_bytes"] == said["last"]
    compared = ask(launch, "replay", path, "--what-if")
    assert compared["recorded_peak_held_bytes"] == said["reserved"]
