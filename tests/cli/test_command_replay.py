"""`vrampool replay`, on small traces that the tests write."""

import json
import random

import pytest

MIB = 1 << 20
CARD = ["--simulate", "1G"]

both_calls = pytest.mark.parametrize("calls", ["malloc", "async"])


@pytest.fixture
def small_trace(write_trace):
    """Peaks at 96 MiB, on line 5."""
    return write_trace(
        f"alloc,1,{32 * MIB},0",
        f"alloc,2,{16 * MIB},0",
        f"free,2,{16 * MIB},0",
        f"alloc,2,{64 * MIB},0",
        "alloc,3,0,0",
        "free,3,0,0",
        f"free,1,{32 * MIB},0",
    )


@pytest.fixture
def faulty(vrampool, build_folder):
    """Replays through an allocator that has the named fault."""
    runtime = build_folder / "tests" / "cli" / "libfaulty_runtime.so"

    def replay(fault, *arguments, status):
        flags = [*CARD, "--no-pool", "--cudart", runtime]
        return vrampool.replay(*flags, *arguments, env={"FAULT": fault}, status=status)

    return replay


def random_rows(seed, count):
    """Blocks of all sizes on two devices, often freed on another stream."""
    rng = random.Random(seed)
    live = []
    for number in range(count):
        size = int(2 ** rng.uniform(0, 24))
        live.append((number, size, rng.randrange(2)))
        yield f"alloc,{number},{size},{rng.randrange(4)},{live[-1][2]}"
        while len(live) > rng.randrange(20, 60):
            old, size, device = live.pop(rng.randrange(len(live)))
            yield f"free,{old},{size},{rng.randrange(4)},{device}"


@both_calls
def test_json_describes_the_replay(vrampool, small_trace, calls):
    result = vrampool.replay(small_trace, *CARD, "--calls", calls, "--backing", "vmm")
    [device] = result.pop("devices")
    assert result.pop("modelled_driver_ms") > 0
    assert result == {
        "schema": 1,
        "type": "replay",
        "trace": str(small_trace),
        "calls": calls,
        "outcome": "completed",
        "fits": True,
        "data_intact": True,
        "events": 7,
        "events_played": 7,
        "allocations": 4,
        "peak_live_bytes": 96 * MIB,
        "simulated": True,
        "search": None,
        "failure": None,
        "unseen": [],
    }
    assert device["peak_live_bytes"] == device["pool"]["peak_live_bytes"] == 96 * MIB
    assert device["pool"]["live_bytes"] == 64 * MIB


def test_text_says_what_is_simulated(vrampool, small_trace):
    done = vrampool("replay", small_trace, *CARD)
    assert done.returncode == 0
    for words in ["simulated GPU", "96.0 MiB", "modelled", "fits, data intact"]:
        assert words in done.stdout


@both_calls
@pytest.mark.parametrize(
    "flags", [["--simulate", "80M"], [*CARD, "--limit", "80M"]], ids=["card", "cap"]
)
def test_running_out_of_memory_exits_with_3(vrampool, small_trace, calls, flags):
    result = vrampool.replay(small_trace, *flags, "--calls", calls, status=3)
    assert (result["fits"], result["data_intact"]) == (False, True)
    assert (result["events_played"], result["failure"]["line"]) == (3, 5)


def test_variables_apply_as_flags_do(vrampool, small_trace):
    result = vrampool.replay(small_trace, *CARD, env={"POOL_FRACTION": "0.5"})
    assert result["devices"][0]["pool"]["cap_bytes"] == 512 * MIB


def test_no_pool_has_no_pool_figures(vrampool, small_trace):
    result = vrampool.replay(small_trace, *CARD, "--no-pool")
    assert result["fits"]
    assert result["devices"][0]["pool"] is None


@both_calls
@pytest.mark.parametrize(
    "flags",
    [
        "--no-pool",
        "--backing auto",
        "--backing driver",
        "--backing vmm",
        "--backing driver --free deferred",
        "--backing vmm --free deferred",
    ],
)
def test_streams_and_devices_keep_their_data(vrampool, write_trace, calls, flags):
    trace = write_trace(*random_rows(1, 3000), header="op,id,bytes,stream,device")
    result = vrampool.replay(
        trace, "--simulate", "2G,2G", "--calls", calls, *flags.split()
    )
    assert result["data_intact"]
    assert [device["device"] for device in result["devices"]] == [0, 1]


def test_too_few_cards_is_explained(vrampool, write_trace):
    trace = write_trace("alloc,1,512,0,1", header="op,id,bytes,stream,device")
    done = vrampool("replay", trace, *CARD)
    assert done.returncode == 69
    assert "needs 2 cards" in done.stderr


def test_having_no_gpu_suggests_simulating(vrampool, small_trace):
    done = vrampool("replay", small_trace, env={"CUDA_VISIBLE_DEVICES": "-1"})
    assert (done.returncode, done.stdout) == (69, "")
    assert "--simulate" in done.stderr


def test_a_malformed_trace_exits_with_65(vrampool, write_trace, tmp_path):
    trace = write_trace("alloc,1,512,0", "", "free,2,512,0")
    for path, message in [
        (trace, f"{trace}:4: id 2 is freed"),
        (tmp_path, f"{tmp_path}: this is a folder"),
        (tmp_path / "absent", "absent: cannot open the trace"),
    ]:
        done = vrampool("replay", path, *CARD)
        assert (done.returncode, done.stdout) == (65, "")
        assert message in done.stderr


def test_a_bad_kind_of_call_exits_with_78(vrampool, small_trace):
    done = vrampool("replay", small_trace, *CARD, "--calls", "managed")
    assert done.returncode == 78
    assert "malloc or async" in done.stderr


def test_any_file_name_gives_valid_json(vrampool, write_trace):
    trace = write_trace("alloc,1,512,0", name='"é\\\n\udcff.csv')
    assert vrampool.replay(trace, *CARD)["trace"].endswith('"é\\\n\ufffd.csv')


@pytest.mark.parametrize(
    ("fault", "line", "words"),
    [
        ("scribble", 2, "the data of id 1 changed"),
        ("overlap", 3, "id 2 overlaps id 1"),
        ("misalign", 3, "not aligned"),
    ],
)
@pytest.mark.parametrize("ending", [[], ["free,1,4096,0"]], ids=["live", "freed"])
def test_the_data_check_can_fail(faulty, write_trace, fault, line, words, ending):
    trace = write_trace("alloc,1,4096,0", "alloc,2,4096,0", *ending)
    assert faulty("none", trace, status=0)["data_intact"]

    result = faulty(fault, trace, status=4)
    assert result["data_intact"] is False
    assert result["failure"]["line"] == line
    assert words in result["failure"]["message"]


@pytest.mark.parametrize(("stream", "status"), [(1, 0), (2, 4)])
def test_early_reuse_is_caught_only_across_streams(faulty, write_trace, stream, status):
    trace = write_trace("alloc,1,4096,1", "free,1,4096,1", f"alloc,2,4096,{stream}")
    result = faulty("early_reuse", trace, "--calls", "async", status=status)
    assert result["data_intact"] == (status == 0)


@pytest.mark.parametrize(
    ("fault", "outcome"), [("crash", "crashed"), ("error", "cuda_error")]
)
def test_other_failures_exit_with_70(
    faulty, write_trace, tmp_path, monkeypatch, fault, outcome
):
    monkeypatch.chdir(tmp_path)  # For the core file, if there is one.
    result = faulty(fault, write_trace("alloc,1,8,0", "alloc,2,8,0"), status=70)
    assert (result["outcome"], result["failure"]["line"]) == (outcome, 3)
    assert result["data_intact"] is None


def test_a_search_stops_at_corruption(faulty, small_trace):
    result = faulty("overlap", small_trace, "--find-card", status=4)
    assert (result["search"]["attempts"], result["search"]["smallest_bytes"]) == (
        1,
        None,
    )


def test_find_card_gives_the_edge_of_what_fits(vrampool, small_trace):
    flags = ["--backing", "vmm", "--fraction", "0.5"]
    # A pipe can be read only once, however many sizes are tried.
    found = vrampool.replay("-", "--find-card", *flags, input=small_trace.read_text())
    size = found["search"]["smallest_bytes"]
    assert (size, found["search"]["over_peak_percent"]) == (192 * MIB, 100)
    vrampool.replay(small_trace, "--simulate", str(size), *flags, status=0)
    vrampool.replay(small_trace, "--simulate", str(size - 2 * MIB), *flags, status=3)


def test_find_card_stays_within_the_simulated_size(vrampool, small_trace):
    result = vrampool.replay(small_trace, "--find-card", "--simulate", "90M", status=3)
    assert result["search"]["smallest_bytes"] is None


def test_find_limit_varies_the_cap_and_logs_once(vrampool, small_trace):
    flags = ["--find-limit", "--backing", "vmm", "--log-format", "json"]
    done = vrampool("replay", small_trace, *CARD, *flags)
    assert "Smallest limit  96 MiB, 0.00% over peak" in done.stdout
    records = [json.loads(line) for line in done.stderr.splitlines()]
    [summary] = [record for record in records if record["type"] == "summary"]
    assert summary["devices"][0]["cap_bytes"] == 96 * MIB


@both_calls
def test_a_recording_replays(vrampool, write_trace, tmp_path, calls):
    trace = write_trace(*random_rows(2, 500), header="op,id,bytes,stream,device")
    recording = tmp_path / "recording.csv"
    flags = ["--simulate", "2G,2G", "--calls", calls, "--backing", "vmm"]
    first = vrampool.replay(trace, *flags, "--trace", recording)
    second = vrampool.replay(recording, *flags)
    for field in ["events", "allocations", "peak_live_bytes"]:
        assert second[field] == first[field]
    assert (
        second["devices"][1]["peak_live_bytes"]
        == first["devices"][1]["peak_live_bytes"]
    )


def test_a_spreadsheet_export_replays_the_same(vrampool, small_trace, tmp_path):
    export = tmp_path / "export.csv"
    text = small_trace.read_text().upper().replace(",", ";").replace("\n", "\r\n\r\n")
    export.write_bytes(text.encode("utf-8-sig"))
    result = vrampool.replay(export, *CARD)
    assert (result["events"], result["peak_live_bytes"]) == (7, 96 * MIB)
