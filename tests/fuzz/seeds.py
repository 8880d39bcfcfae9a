"""Writes a fuzz target's first inputs: seeds.py TARGET FOLDER."""

import gzip
import json
import pickle
import struct
import sys
from collections.abc import Callable
from pathlib import Path

MIB = 1 << 20
GIB = 1 << 30

Fields = dict[str, object]


def settings() -> list[bytes]:
    """Each value for each of the first 32 rows of the option table."""
    values = [
        *["0,8", "80%", "6 GiB", "6.1e3mb", "16M", "0=6G,1=1,5G", "-1", "0.25s"],
        *["auto", " 'Naive-Best-Fit'\r", "yes", "/logs/%h-%p.json"],
        *["vrampool_limti", "9223372036854775807", "'" + "x" * 4095 + "'"],
    ]
    return [bytes([row]) + value.encode() for row in range(32) for value in values]


def token() -> list[bytes]:
    return [struct.pack("=5QiI64x", 11, 22, 1 << 40, 4096, 33, 0, 1)]


def csv_trace() -> list[bytes]:
    return [
        b"op,id,bytes,stream\nalloc,1,4096,0\nalloc,2,100,7\nfree,1,4096,0\n"
        b"alloc,1,9,0\nfree,2,100,3\n",
        b"\xef\xbb\xbf# note\r\nop;id;bytes;stream;device;time_us\r\n"
        b'"alloc";5;9223372036854775807;0;63;10\r\nfree;5;0;0;63;20\r\n',
        b"Thread,Time,Action,Pointer,Size,Stream\n"
        b"7,10:00:00.1,allocate,0x7f00,256,0x1\n"
        b"7,10:00:00.2,allocate failure,(nil),999,0\n"
        b"7,10:00:00.3,free,0x7f00,256,(nil)\n",
    ]


def snapshot() -> list[bytes]:
    start = 1 << 40
    blocks = [
        {"size": 512, "requested_size": 500, "state": "active_allocated"},
        {"size": 1024, "state": "inactive", "frames": [(None, True, 1.5, -1)]},
    ]
    actions = ["segment_alloc", "alloc", "free_completed", "segment_free", "oom"]
    events = [
        {"action": action, "addr": start + 512, "size": 1024, "time_us": at}
        for at, action in enumerate(actions)
    ]
    whole = {
        "segments": [{"device": 0, "address": start, "stream": 7, "blocks": blocks}],
        "device_traces": [events, events[2:3]],
    }
    return [pickle.dumps(whole, protocol) for protocol in (2, 4, 5)]


def any_trace() -> list[bytes]:
    totals = {"Device Type": 1, "Device Id": 0, "Total Allocated": 9 * MIB}
    steps = [("[memory]", -MIB), ("[memory]", 3 * MIB), ("[OutOfMemory]", GIB)]
    events = [
        {"name": name, "ts": at, "args": {**totals, "Addr": 512, "Bytes": size}}
        for at, (name, size) in enumerate(steps)
    ]
    tensors = (
        b"op,id,bytes,stream,time_us\nalloc,500000000001,3000000,0,1\n"
        b"alloc,3000000000000000001,0,0,2\nalloc,500000000002,900,1,3\n"
        b"free,500000000001,,0,4\nalloc,1000000000000000001,0,0,5\n"
        b"alloc,7,4096,0,6\nalloc,2000000000000099999,0,0,7\n"
    )
    whole = pickle.loads(snapshot()[0])
    whole["segments"][0] |= {"segment_pool_id": [1, 0], "is_expandable": 0}
    whole["allocator_settings"] = {
        "max_split_size": 21 * MIB,
        "roundup_power2_divisions": {"1": 4},
    }
    return [
        json.dumps({"traceEvents": events}).encode(),
        json.dumps(whole).encode(),
        tensors,
        gzip.compress(tensors, mtime=0),
    ]


def record(kind: str, at: int, **fields: object) -> bytes:
    head = {
        "schema": 1,
        "type": kind,
        "time": f"2026-03-01T00:00:{at:02}.000Z",
        "pid": 7,
        "host": "node1",
        "rank": 0,
        "elapsed_seconds": at,
    }
    return json.dumps({**head, **fields}, separators=(",", ":")).encode() + b"\n"


def device(live: int, **fields: object) -> Fields:
    """It has no inner objects, so the reader looks into ones that are missing."""
    usage = {"live_bytes": live, "peak_live_bytes": live}
    return {
        "device": 0,
        **usage,
        "peak_held_bytes": live,
        "holders": [{"library": "libjob.so", **usage}],
        **fields,
    }


def fragmented() -> Fields:
    return {
        "live_bytes": GIB,
        "held_bytes": 4 * GIB,
        "pool_free_bytes": 3 * GIB,
        "largest_free_bytes": MIB,
        "stranded_bytes": 2 * GIB,
        "fragmentation_percent": 99.5,
    }


def refusal() -> Fields:
    return {
        "device": 0,
        "requested_bytes": GIB,
        "cause": "cap",
        "advice": "raise it",
        "refusals": 1,
        "recovered": False,
        "frameworks": [{"stranded_bytes": GIB}],
        **fragmented(),
    }


def full_device() -> Fields:
    framework = {
        "name": "PyTorch",
        "allocator": "native",
        "peak_live_bytes": GIB,
        "peak_held_bytes": 4 * GIB,
        "at_peak": fragmented(),
        **fragmented(),
    }
    return device(
        GIB,
        uuid="GPU-1",
        backing="vmm",
        total_bytes=24 * GIB,
        cap_bytes=20 * GIB,
        refusals=1,
        free_wait_seconds=9.5,
        peak_fragmentation_percent=99.5,
        routes=[{"route": "pooled", "live_bytes": GIB}],
        sizes=[{"up_to_bytes": MIB, "allocations": 3}],
        peak_map="09.#",
        peak_map_bytes=4 * GIB,
        at_peak=fragmented(),
        at_peak_fragmentation=fragmented(),
        last_refusal=refusal(),
        frameworks=[framework],
    )


def log() -> list[bytes]:
    start = record("start", 0, program="job", command="job é", job="12")
    leak = (record("sample", at, devices=[device(at * GIB)]) for at in range(1, 25))
    return [
        start + record("summary", 20, devices=[full_device()]),
        start + record("oom", 1, **refusal()),
        b"[rank0]: " + record("defrag", 1, before=device(GIB), after=device(MIB)),
        b"".join(leak),
        b"\xef\xbb\xbfvrampool[7]: a text log\r\n",
    ]


def state_file() -> list[bytes]:
    """The offsets are those of src/base/state_layout.h."""
    started_ms = 1_772_323_200_000
    head = struct.pack(
        "=8sIiiI3Q", b"vrpstate", 1, 7, 0, 1, started_ms, started_ms + 20_000, 0
    )
    slot = struct.pack("=8Qq2Q", *[GIB] * 4, 3, 2, 1, 0, 0, 24 * GIB, 20 * GIB)
    parts = [
        (0, head + b"node1"),
        (432, b"job"),
        (2048, slot + b"GPU-1"),
        (2048 + 64 * 192, record("sample", 20, devices=[full_device()])),
    ]
    packed = [struct.pack("=II", at, len(data)) + data for at, data in parts]
    return [b"".join(packed), b"".join(packed[:3])]


TARGETS: list[Callable[[], list[bytes]]] = [
    any_trace,
    csv_trace,
    log,
    settings,
    snapshot,
    state_file,
    token,
]

if __name__ == "__main__":
    make_seeds = {each.__name__: each for each in TARGETS}[sys.argv[1]]
    folder = Path(sys.argv[2])
    folder.mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(make_seeds()):
        (folder / f"seed-{number}").write_bytes(seed)
