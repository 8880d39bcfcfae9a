"""The command's reports and replays, on what real PyTorch leaves behind."""

import subprocess

import pytest

MIB = 1 << 20
JOB = "torch_reported.py"


def test_torchrun_with_a_killed_rank_gives_one_report_with_both_peaks(torch, tmp_path):
    logs = tmp_path / "logs"
    launch = torch.launch(JOB, "rank", card="24G,24G", POOL_LOG=logs / "%r.jsonl")
    launch["args"][-2:-2] = ["-m", "torch.distributed.run", "--nproc-per-node=2"]
    launch["args"][-2:-2] = ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0"]
    launch["args"][-2:-2] = ["--local-addr=127.0.0.1"]
    done = subprocess.run(**launch, stderr=subprocess.PIPE)
    assert done.returncode != 0
    assert "rank 1, ended without a summary" in done.stderr

    rows = torch.ask("report", logs)["rows"]
    assert [(row["rank"], row["state"], row["peak_live_bytes"]) for row in rows] == [
        (1, "killed", 2000 * MIB),
        (0, "exited", 1000 * MIB),
    ]


@pytest.mark.parametrize("health", ["leaks", "healthy"])
def test_kept_tensors_are_flagged_as_a_leak(torch, health):
    torch.run(JOB, "train", health, POOL_LOG_INTERVAL_MS=100)
    (row,) = torch.ask("report", torch.log)["rows"]
    leaks = [finding for finding in row["findings"] if finding["kind"] == "leak"]
    assert row["leaks"] is (health == "leaks")
    assert [leak["library"] for leak in leaks] == ["libc10_cuda.so"] * row["leaks"]


@pytest.mark.parametrize("allocator", [None, "expandable_segments:True"])
def test_a_snapshot_that_begins_mid_run_gives_pytorchs_own_peak(
    torch, tmp_path, allocator
):
    path = tmp_path / "snapshot.pickle"
    (said,) = torch.run(JOB, "snapshot", path, PYTORCH_ALLOC_CONF=allocator).said

    played = torch.ask("replay", path, "--simulate", "8G")
    assert played["allocations"] < said["allocations"]
    assert played["peak_live_bytes"] == said["peak"]
    assert played["devices"][0]["pool"]["live_bytes"] == said["last"]
    compared = torch.ask("replay", path, "--what-if")
    assert compared["recorded_peak_held_bytes"] == said["reserved"]


def test_a_wasteful_cache_is_reported_until_it_is_paged(torch):
    def findings(**settings):
        torch.run("torch_variable.py", **settings)
        (row,) = torch.ask("report", torch.log)["rows"]
        return [f["advice"] for f in row["findings"] if f["kind"] == "framework_cache"]

    (advice,) = findings()
    assert "GROWTH_MODE=elastic" in advice
    assert findings(GROWTH_MODE="elastic") == []
