"""`vrampool replay` with other tools' records, and `--what-if`."""

import json
import os
import pickle
import random

import pytest
from records import MIB

RMM_LOG = """\
Thread,Time,Action,Pointer,Size,Stream
41,10:00:00.000001,allocate,0x7f0000000000,8388608,0x0
41,10:00:00.000002,allocate,(nil),0,0
41,10:00:00.000003,allocate,0x0,0,0x1
42,10:00:00.000004,allocate,0x7f0000800000,4194304,0x55d0c0de
42,10:00:00.000005,allocate failure,(nil),99999999999999,0x0
41,10:00:00.000006,free,0x7f0000000000,8388608,0x0
41,10:00:00.000007,allocate,0x7f0000000000,2097152,0x2
"""
BASE = 0x7F00_0000_0000


def event(action, at_mib, mib, time_us=0):
    fields = {"addr": BASE + at_mib * MIB, "size": mib * MIB, "stream": 0}
    return {"action": action, **fields, "time_us": time_us, "frames": []}


def segment(*blocks, device=0):
    return {
        "device": device,
        "address": BASE,
        "stream": 0,
        "segment_pool_id": (0, 0),
        "is_expandable": False,
        "blocks": [
            {"size": mib * MIB, "requested_size": mib * MIB, "state": state}
            for mib, state in blocks
        ],
    }


# Recording began with blocks of 10 and 30 MiB live. The first is never named.
MID_RUN = {
    "segments": [
        segment((10, "active_allocated"), (50, "inactive"), (4, "active_allocated"))
    ],
    "device_traces": [
        [
            event("segment_alloc", 64, 36),
            event("alloc", 64, 20),
            event("free_requested", 10, 30),
            event("free_completed", 10, 30),
            {"action": "oom", "size": 1 << 40, "device_free": 0},
            event("free_completed", 64, 20),
            event("segment_free", 64, 36),
            event("alloc", 60, 4),
        ]
    ],
    "allocator_settings": {"garbage_collection_threshold": 0.0, "other": None},
}


@pytest.fixture
def save(tmp_path):
    def write(value, protocol=4):
        is_raw = isinstance(value, bytes)
        path = tmp_path / "snapshot.pickle"
        path.write_bytes(value if is_raw else pickle.dumps(value, protocol))
        return path

    return write


def test_an_rmm_log_is_played(vrampool):
    result = vrampool.replay("-", "--simulate", "1G", input=RMM_LOG)
    assert (result["events"], result["peak_live_bytes"]) == (4, 12 * MIB)


def test_an_rmm_log_may_begin_mid_run(vrampool):
    free = "41,10:00:01,free,0x7e0000000000,1048576,0x0\n"
    result = vrampool.replay("-", "--simulate", "1G", input=RMM_LOG + free)
    assert result["peak_live_bytes"] == 13 * MIB
    assert "earlier_peak" in [note["kind"] for note in result["unseen"]]

    done = vrampool("replay", "-", input=RMM_LOG + free + free)
    assert "-:10: address 0x7e0000000000 is freed, but" in done.stderr


def test_a_bad_rmm_log_is_refused_in_its_own_words(vrampool):
    done = vrampool("replay", "-", input=RMM_LOG.replace("free", "release"))
    assert done.returncode == 65
    assert "-:7: 'Action' is 'release'; it must be allocate or free" in done.stderr


@pytest.mark.parametrize("protocol", [2, 3, 4, 5])
def test_a_snapshot_that_begins_mid_run_recovers_its_start(vrampool, save, protocol):
    result = vrampool.replay(save(MID_RUN, protocol), "--simulate", "1G")
    assert (result["peak_live_bytes"], result["allocations"]) == (60 * MIB, 4)
    assert result["calls"] == "async"
    assert result["devices"][0]["pool"]["live_bytes"] == 14 * MIB


def test_a_snapshots_devices_are_merged_by_time(vrampool, save):
    snapshot = {
        "segments": [],
        "device_traces": [
            [event("alloc", 0, 8, 1), event("free_completed", 0, 8, 4)],
            [event("alloc", 0, 6, 2), event("free_completed", 0, 6, 3)],
        ],
    }
    result = vrampool.replay(save(snapshot), "--simulate", "1G,1G")
    assert result["peak_live_bytes"] == 14 * MIB


@pytest.mark.parametrize("protocol", [2, 4])
def test_a_pickle_that_calls_something_is_not_run(vrampool, save, tmp_path, protocol):
    class Call:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    done = vrampool("replay", save({**MID_RUN, "extra": Call()}, protocol))
    assert done.returncode == 65
    assert "would run code" in done.stderr
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        (pickle.dumps(MID_RUN)[:-30], "cut off"),
        (b"\x80\x04" + b"(" * 100_000, "limit of 64 levels"),
        (b"\x80\x04X\xff\xff\xff\xff", "cut off"),
        (b"\x80\x04]r\xff\xff\xff\x7f.", "damaged"),
        (b"\x80\x09].", "newer protocol"),
        ({"weights": [1, 2]}, "no PyTorch memory snapshot"),
        ({**MID_RUN, "device_traces": [[]]}, "_record_memory_history"),
        ({**MID_RUN, "device_traces": [[{"action": "alloc"}]]}, ":1: this event lacks"),
        (
            {**MID_RUN, "segments": [segment(*[(1, "inactive")] * 1000)] * 1000},
            "repeats its own lists",
        ),
    ],
    ids=range(9),
)
def test_a_bad_snapshot_names_its_fault(vrampool, save, value, cause):
    done = vrampool("replay", save(value))
    assert done.returncode == 65
    assert cause in done.stderr


def test_a_huge_pickle_is_refused_unread(vrampool, save):
    path = save(b"\x80\x04")
    os.truncate(path, 3 << 30)
    assert "limit of 2 GiB" in vrampool("replay", path).stderr


def test_a_damaged_snapshot_never_crashes_the_reader(vrampool, save):
    chance = random.Random(1)
    for _ in range(100):
        damaged = bytearray(pickle.dumps(MID_RUN))
        for _ in range(3):
            damaged[chance.randrange(2, len(damaged))] = chance.randrange(256)
        done = vrampool("replay", save(bytes(damaged)), "--simulate", "1G")
        assert done.returncode in (0, 3, 65, 69), done.stderr


def test_what_if_gives_each_modes_card(vrampool, write_trace):
    trace = write_trace(f"alloc,1,{90 * MIB},0")
    modes = vrampool.replay(trace, "--what-if")["modes"]
    assert [(mode["growth_mode"], mode["calls"]) for mode in modes] == [
        ("auto_growth", "malloc"),
        ("auto_growth", "async"),
        ("naive_best_fit", "async"),
        ("fixed", "async"),
        ("elastic", "malloc"),
    ]
    for mode in modes:
        flags = ["--growth-mode", mode["growth_mode"], "--calls", mode["calls"]]
        flags += ["--framework", "takeover"] if mode["calls"] == "async" else []
        size = mode["smallest_bytes"]
        vrampool.replay(trace, *flags, "--simulate", str(size))
        vrampool.replay(trace, *flags, "--simulate", str(size - 2 * MIB), status=3)


def test_what_if_sets_a_snapshot_beside_what_pytorch_held(vrampool, save):
    done = vrampool("replay", save(MID_RUN), "--what-if", "--progress")
    assert "PyTorch's own cache held 100 MiB, 66.67% over peak live" in done.stdout
    assert "takeover, try 1: 60 MiB" in done.stderr
    assert "The history begins mid-run, with 40.0 MiB live" in done.stdout


def test_what_if_fails_when_no_mode_fits(vrampool, write_trace):
    trace = write_trace(f"alloc,1,{90 * MIB},0")
    result = vrampool.replay(trace, "--what-if", "--simulate", "64M", status=3)
    assert {mode["smallest_bytes"] for mode in result["modes"]} == {None}


def kinds(result):
    return {note["kind"] for note in result["unseen"]} - {"other_libraries"}


def cards(result):
    """Stock, elastic and takeover, in MiB."""
    sizes = {mode["name"]: mode["smallest_bytes"] // MIB for mode in result["modes"]}
    return sizes["stock"], sizes["elastic"], sizes["takeover"]


def history(*events, **fields):
    return {"segments": [], "device_traces": [list(events)], **fields}


def refusal(mib):
    return {"action": "oom", "size": mib * MIB, "stream": 0, "device_free": 0}


def test_a_snapshots_released_modes_keep_their_places(vrampool, save):
    modes = vrampool.replay(save(MID_RUN), "--what-if")["modes"]
    assert [(mode["growth_mode"], mode["calls"]) for mode in modes] == [
        *((growth, "async") for growth in ["auto_growth", "naive_best_fit", "fixed"]),
        ("unset", "malloc"),
        ("elastic", "malloc"),
    ]


def test_only_the_refusal_that_ended_a_job_is_counted(vrampool, save):
    events = [refusal(9000), event("alloc", 0, 70), refusal(40)]
    path = save(history(*events, event("free_completed", 0, 70)))
    result = vrampool.replay(path, "--what-if")
    assert cards(result) == (110, 110, 110)
    assert kinds(result) == {"last_refusal", "caught_refusals"}
    assert "may need more" in result["advice"]

    found = vrampool.replay(path, "--find-card")
    assert found["search"]["smallest_bytes"] == 110 * MIB
    assert vrampool.replay(path, "--simulate", "80M")["peak_live_bytes"] == 70 * MIB


def test_a_history_that_begins_after_the_peak_says_so(vrampool, save):
    snapshot = history(
        event("alloc", 20, 20),
        segments=[segment(*[(20, "active_allocated")] * 2, (960, "inactive"))],
    )
    result = vrampool.replay(save(snapshot), "--what-if")
    assert kinds(result) == {"earlier_peak"}
    assert "1000.0 MiB held" in result["unseen"][0]["message"]
    assert cards(result)[0] == 1000


@pytest.mark.parametrize(("pool", "mib"), [((0, 0), 60), ((1, 0), 110)])
def test_a_private_pool_keeps_its_free_segments(vrampool, save, pool, mib):
    kept = {**segment((50, "inactive")), "segment_pool_id": pool}
    events = [event("alloc", 100, 60), event("free_completed", 100, 60)]
    result = vrampool.replay(save(history(*events, segments=[kept])), "--what-if")
    assert cards(result) == (mib, mib, mib)
    assert ("private_pools" in kinds(result)) == any(pool)


def test_a_block_counts_until_its_free_completes(vrampool, save):
    waiting = segment((30, "active_pending_free"), (40, "active_allocated"))
    events = [event("segment_alloc", 0, 70), event("alloc", 0, 30)]
    events += [event("free_requested", 0, 30), event("alloc", 30, 40)]
    result = vrampool.replay(save(history(*events, segments=[waiting])), "--what-if")
    assert (cards(result), kinds(result)) == ((70, 70, 70), {"delayed_frees"})


@pytest.mark.parametrize(
    ("settings", "mib"),
    [
        ({"max_split_size": -1}, 220),
        ({"max_split_size": 40 * MIB}, 140),
        ({"roundup_power2_divisions": {"64": 8}}, 224),
    ],
)
def test_stock_follows_the_allocators_settings(vrampool, save, settings, mib):
    events = [event("alloc", 0, 100), event("free_completed", 0, 100)]
    events += [event("alloc", 0, 20), event("alloc", 200, 120)]
    events += [event("free_completed", 0, 20), event("free_completed", 200, 120)]
    snapshot = history(*events, allocator_settings=settings)
    assert cards(vrampool.replay(save(snapshot), "--what-if"))[0] == mib


def test_a_snapshot_in_json_reads_as_its_pickle(vrampool, save):
    def play(value):
        result = vrampool.replay(save(value), "--simulate", "1G")
        return result["events"], result["peak_live_bytes"], result["unseen"]

    assert play(json.dumps(MID_RUN).encode()) == play(MID_RUN)


def recorded(write_trace, *steps):
    """Each step is an id and a size in MiB, which is negative for a free."""
    rows = [
        f"{'free' if mib < 0 else 'alloc'},{name},{abs(mib) * MIB},0,0,{at}"
        for at, (name, mib) in enumerate(steps)
    ]
    return write_trace(*rows, header="op,id,bytes,stream,device,time_us")


TENSOR = 500_000_000_000
# The small tensor keeps the first segment, of which the last can use nothing.
STRANDING = [(TENSOR + 1, 100), (TENSOR + 1, -100), (TENSOR + 2, 20), (TENSOR + 3, 120)]


def test_what_if_advises_elastic_for_a_cache_that_strands(vrampool, write_trace):
    trace = recorded(write_trace, (1, 30), (5 * 10**18 + 300 * MIB, 0), *STRANDING)
    result = vrampool.replay(trace, "--what-if")
    assert (cards(result), result["recommended"]) == ((250, 170, 170), "elastic")
    assert (result["unseen"], result["context_bytes"]) == ([], 300 * MIB)
    text = vrampool("replay", trace, "--what-if").stdout
    assert "`GROWTH_MODE=elastic vrampool run -- COMMAND`" in text


def test_what_if_empties_the_cache_where_the_job_did(vrampool, write_trace):
    trace = recorded(write_trace, *STRANDING[:2], (10**18, 0), *STRANDING[2:])
    result = vrampool.replay(trace, "--what-if")
    assert (cards(result), result["recommended"]) == ((140, 140, 140), "stock")


def test_what_if_keeps_to_the_users_cap(vrampool, write_trace):
    trace = recorded(write_trace, *STRANDING)
    result = vrampool.replay(trace, "--what-if", "--fraction", "0.5")
    assert cards(result) == (440, 280, 280)


def test_find_card_plays_tensors_as_takeover_does(vrampool, write_trace):
    done = vrampool("replay", recorded(write_trace, *STRANDING), "--find-card")
    assert "takeover" in done.stdout and "Smallest card   140 MiB" in done.stdout


def test_a_trace_of_segments_says_how_to_get_tensors(vrampool, write_trace):
    result = vrampool.replay(recorded(write_trace, (1, 20), (2, 2)), "--what-if")
    assert kinds(result) == {"no_tensors"}
    assert result["advice"].startswith("If this is a PyTorch job, record it again")
