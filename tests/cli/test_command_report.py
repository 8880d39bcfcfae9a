"""`vrampool report`: what it concludes from good logs."""

import random

import pytest
from records import GIB, MIB, device, job, kinds, line, pytorch, record, write


def train(vrampool, log, leaked_mib):
    done = vrampool(*vrampool.worker(f"train={leaked_mib}", flags=["--log", log]))
    assert done.returncode == 0, done.stderr
    return log


def test_a_planted_leak_is_flagged_with_its_library(vrampool, tmp_path):
    log = train(vrampool, tmp_path / "leak.jsonl", 4)
    (row,) = vrampool.report(log, "--fail-on-leak", status=5)["rows"]
    (leak,) = [finding for finding in row["findings"] if finding["kind"] == "leak"]
    assert leak["library"] == "libleaky.so"
    assert "libleaky.so grew steadily" in vrampool("report", log).stdout


def test_a_healthy_run_is_not_flagged(vrampool, tmp_path):
    log = train(vrampool, tmp_path / "good.jsonl", 0)
    report = vrampool.report(log, "--fail-on-leak")
    assert report["rows"][0]["leaks"] is False
    assert report["stderr"] == ""


def test_holders_routes_sizes_and_what_is_left_at_exit(vrampool, tmp_path):
    log = tmp_path / "log.jsonl"
    vrampool(*vrampool.worker("hold=64", "touch=200", flags=["--log", log]))
    (row,) = vrampool.report(log)["rows"]
    share = {
        "live_bytes": 64 * MIB,
        "peak_live_bytes": 264 * MIB,
        "live_blocks": 1,
        "allocations": 2,
    }
    assert row["details"]["holders"] == [{"library": "libsteady.so", **share}]
    assert row["details"]["routes"] == [{"route": "malloc", **share}]
    assert row["details"]["sizes"] == [
        {"up_to_bytes": 64 * MIB, "allocations": 1},
        {"up_to_bytes": 256 * MIB, "allocations": 1},
    ]
    assert row["leaks"] is None
    assert "POOL_LOG_INTERVAL_MS" in vrampool("report", log).stdout


def test_running_out_of_memory_is_explained(vrampool, tmp_path):
    log = tmp_path / "log.jsonl"
    flags = ["--log", log, "--limit", "1G"]
    vrampool(*vrampool.worker("hold=600", "hold=700", flags=flags))
    finding = vrampool.report(log)["rows"][0]["findings"][0]
    assert finding["kind"] == "out_of_memory"
    assert "700.0 MiB was refused (cause: cap) at 600.0 MiB live" in finding["text"]
    assert "POOL_LIMIT" in finding["advice"]


def swing(seed):
    return random.Random(seed).randrange(3 * GIB) if seed % 7 else 0


@pytest.mark.parametrize("count", [40, 3000])
@pytest.mark.parametrize(
    ("level", "leaks"),
    [
        pytest.param(lambda i, t: GIB + t * GIB, True, id="ramp"),
        pytest.param(lambda i, t: GIB + t * GIB + i % 3 * GIB, True, id="under-swings"),
        pytest.param(lambda i, t: (t < 0.9) * (GIB + t * GIB), True, id="teardown"),
        pytest.param(lambda i, t: (t < 0.6) * (GIB + t * GIB), True, id="slow-exit"),
        pytest.param(lambda i, t: GIB + swing(i), False, id="swings"),
        pytest.param(lambda i, t: min(t, 0.5) * 8 * GIB, False, id="slow-start"),
        pytest.param(lambda i, t: (1 + (t > 0.6)) * GIB, False, id="one-step"),
        pytest.param(lambda i, t: GIB + i % 2 * t * GIB, False, id="rising-peaks"),
        pytest.param(lambda i, t: GIB + t * 4 % 1 * GIB, False, id="sawtooth"),
        pytest.param(lambda i, t: GIB + t * MIB, False, id="trifle"),
    ],
)
def test_only_steady_growth_is_a_leak(vrampool, tmp_path, level, leaks, count):
    levels = [int(level(i, i / count)) for i in range(count)]
    log = write(tmp_path / "log", job(levels))
    assert vrampool.report(log)["rows"][0]["leaks"] is leaks


def test_a_slow_exit_after_running_out_hides_no_leak(vrampool, tmp_path):
    lines = job([GIB + i * 100 * MIB for i in range(40)])[:-1]
    stuck = device(5 * GIB, last_refusal={"cause": "cap", "recovered": False})
    lines += [record("sample", at, devices=[stuck]) for at in range(41, 100)]
    (row,) = vrampool.report(write(tmp_path / "log", lines))["rows"]
    assert kinds(row)[:2] == ["out_of_memory", "leak"]


@pytest.mark.parametrize(("asked", "cure"), [(GIB, "fix_leak"), (30 * GIB, "its own")])
def test_a_leak_is_blamed_only_for_what_it_took(vrampool, tmp_path, asked, cure):
    lines = job([16 * GIB + i * 100 * MIB for i in range(40)])[:-1]
    error = {**device(20 * GIB), "cause": "cap", "advice": "x", "cure": "its own"}
    lines.append(record("oom", 41, requested_bytes=asked, **error))
    (row,) = vrampool.report(write(tmp_path / "log", lines))["rows"]
    assert [finding["cure"] for finding in row["findings"][:2]] == [cure, "fix_leak"]


@pytest.mark.parametrize("growth", [0, 50 * MIB])
def test_a_frameworks_own_count_tells_a_leak_from_its_cache(vrampool, tmp_path, growth):
    def sample(at):
        held = GIB + at * 100 * MIB
        inside = {"name": "torch", "live_bytes": GIB + at * growth}
        figures = device(held, frameworks=[{**inside, "peak_held_bytes": held}])
        return record("sample", at, devices=[figures])

    log = write(tmp_path / "log", map(sample, range(40)))
    findings = vrampool.report(log)["rows"][0]["findings"]
    leaks = [(f["framework"], f["library"]) for f in findings if f["kind"] == "leak"]
    assert leaks == ([("torch", "libjob.so")] if growth else [])


@pytest.mark.parametrize(("stranded", "severe"), [(2 * GIB, True), (MIB, False)])
def test_a_high_index_matters_only_with_much_stranded(
    vrampool, tmp_path, stranded, severe
):
    worst = {"pool_free_bytes": 3 * GIB, "stranded_bytes": stranded}
    lines = job([GIB], peak_fragmentation_percent=90, at_peak_fragmentation=worst)
    (row,) = vrampool.report(write(tmp_path / "log", lines))["rows"]
    assert ("fragmentation" in kinds(row)) is severe


@pytest.mark.parametrize(
    ("peak", "held", "stranded", "is_waste"),
    [
        pytest.param(1840, 2080, 500, False, id="small-beside-the-cap"),
        pytest.param(600, 1000, 400, True, id="much-of-a-small-job"),
        pytest.param(13000, 15000, 2000, True, id="stranded"),
        pytest.param(13000, 15000, 100, False, id="a-few-whole-segments"),
        pytest.param(5000, 15000, 100, True, id="many-whole-segments"),
    ],
)
def test_when_a_cache_is_waste(vrampool, tmp_path, peak, held, stranded, is_waste):
    inside = pytorch(0, peak * MIB, held * MIB, stranded * MIB)
    log = write(tmp_path / "log", job([held * MIB], frameworks=[inside]))
    assert ("framework_cache" in kinds(vrampool.report(log)["rows"][0])) is is_waste


def test_tensors_come_before_the_cache_and_the_card(vrampool, tmp_path):
    inside = pytorch(live=GIB, peak=13 * GIB, held=14 * GIB)
    log = write(tmp_path / "log", job([15 * GIB], frameworks=[inside]))
    text = vrampool("report", log, "--baseline", log).stdout
    assert [row.split()[:3] for row in text.splitlines()[2:5]] == [
        ["tensors", "peak", "13.00"],
        ["cache", "peak", "14.00"],
        ["card", "peak", "15.00"],
    ]
    assert text.index("peak tensors") < text.index("peak live")
    (row,) = vrampool.report(log)["rows"]
    assert (row["peak_tensor_bytes"], row["peak_live_bytes"]) == (13 * GIB, 15 * GIB)
    plain = vrampool.report(write(tmp_path / "plain", job([GIB])))
    assert plain["rows"][0]["peak_tensor_bytes"] is None


@pytest.mark.parametrize("samples", [0, 40])
def test_a_growing_line_is_the_one_leak_with_or_without_samples(
    vrampool, tmp_path, samples
):
    growth = {"from_bytes": GIB, "to_bytes": 2 * GIB, "seconds": 60}
    found = {"growing": [{**line("train.py:9", 2 * GIB, "model.py:3"), **growth}]}

    def figures(at):
        held = GIB + at * 100 * MIB
        return device(held, frameworks=[pytorch(held, held, held)], python_lines=found)

    lines = [record("sample", at, devices=[figures(at)]) for at in range(samples)]
    lines.append(record("summary", 40, devices=[figures(40)]))
    log = write(tmp_path / "log", lines)
    (row,) = vrampool.report(log, "--fail-on-leak", status=5)["rows"]
    (leak,) = row["findings"]
    assert (leak["line"], leak["library"]) == ("train.py:9", "libjob.so")
    assert row["leaks"] and "train.py:9" in leak["advice"]


def test_a_folder_gives_one_table_with_the_worst_first(vrampool, tmp_path):
    folder = tmp_path / "job"
    for rank, levels in enumerate(
        [[2 * GIB], [9 * GIB], [i * 20 * MIB for i in range(40)], [5 * GIB]]
    ):
        who = {"rank": rank, "host": f"node{rank // 2}", "pid": 100 + rank % 2}
        write(folder / who["host"] / f"{rank}.jsonl", job(levels, who))
    (folder / "notes.txt").write_text("loss 0.5\n")
    (folder / "model.pt").write_bytes(bytes(1000))
    (folder / "loop").symlink_to(folder)

    report = vrampool.report(folder, folder / "node0" / "0.jsonl")
    assert [row["rank"] for row in report["rows"]] == [2, 1, 3, 0]
    assert report["highest"]["peak_live_bytes"] == 9 * GIB
    assert report["stderr"] == ""
    table = vrampool("report", folder).stdout.splitlines()
    assert table[1].split()[:2] == ["2", "node1"] and table[1].endswith("LEAK")


def test_runs_that_share_a_file_and_a_pid_stay_apart(vrampool, tmp_path):
    log = write(tmp_path / "log", job([GIB]) + job([3 * GIB]))
    peaks = [row["peak_live_bytes"] for row in vrampool.report(log)["rows"]]
    assert peaks == [3 * GIB, GIB]


def test_a_baseline_is_compared(vrampool, tmp_path):
    before = write(tmp_path / "before", job([4 * GIB]))
    now = write(tmp_path / "now", job([5 * GIB]))
    text = vrampool("report", now, "--baseline", before).stdout
    assert "peak live 4.00 GiB 5.00 GiB +25.0%" in " ".join(text.split())
    vrampool.report(now, "--baseline", before, "--max-growth", "25%")
    failed = vrampool.report(now, "--baseline", before, "--max-growth", "24", status=5)
    assert failed["baseline"]["peak_live_bytes"] == 4 * GIB


@pytest.mark.parametrize(
    ("flag", "passing", "failing"),
    [
        ("max-peak", "5G", "5119 MiB"),
        ("max-peak", "25%", "24,9 %"),
        ("max-fragmentation", "40", "39.5%"),
        ("max-stranded", "1g", "1000M"),
    ],
)
def test_thresholds_fail_with_5(vrampool, tmp_path, flag, passing, failing):
    figures = {"peak_fragmentation_percent": 40, "at_peak": {"stranded_bytes": GIB}}
    log = write(tmp_path / "log", job([5 * GIB], {"rank": 3}, **figures))
    assert vrampool.report(log, f"--{flag}", passing)["stderr"] == ""
    failed = vrampool.report(log, f"--{flag}", failing, status=5)
    assert failed["thresholds"][0]["outcome"] == "exceeded"
    assert f"--{flag} failed: rank 3" in failed["stderr"]


@pytest.mark.parametrize(
    ("lines", "flags"),
    [
        (job([GIB]), ["--fail-on-leak"]),
        (job([GIB])[:-1], ["--max-peak", "9G"]),
        (job([GIB])[:1], ["--max-peak", "9G"]),
    ],
    ids=["no-samples", "no-summary", "no-figures"],
)
def test_a_threshold_never_passes_for_lack_of_figures(vrampool, tmp_path, lines, flags):
    report = vrampool.report(write(tmp_path / "log", lines), *flags, status=65)
    assert "cannot be judged" in report["stderr"]


@pytest.mark.parametrize(
    ("flags", "status", "cause"),
    [
        ([], 64, "name a log"),
        (["x", "--max-growth", "5"], 64, "needs --baseline"),
        (["--html", "0.jsonl", "1.jsonl"], 64, "would overwrite a log"),
        (["x", "--max-peak", "20"], 78, "a size such as 20G"),
        (["x", "--max-peak", "-1G"], 78, "a size such as 20G"),
        (["x", "--max-fragmentation", "0.7"], 78, "a percentage such as 70%"),
        (["x", "--max-fragmentation", "nan"], 78, "a percentage such as 70%"),
    ],
)
def test_misuse_names_its_cause(vrampool, flags, status, cause):
    done = vrampool("report", *flags)
    assert (done.returncode, done.stdout) == (status, "")
    assert cause in done.stderr
