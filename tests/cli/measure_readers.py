"""Measures how fast logs and traces are read, and how often a leak is found."""

import json
import pickle
import random
import subprocess
import sys
import tempfile
from pathlib import Path

from records import GIB, MIB, device, job, record, write

EVENT_COUNT = 10_000_000
LIVE_BLOCKS = 1000
RUNS = 300
STATUS_MISSING = 69


def measure(label, command, status=0):
    """Prints the least CPU time of three runs, and that run's peak memory."""
    runs = []
    for _ in range(3):
        # A direct child's peak would start at the size of this process.
        done = subprocess.run(
            ["/usr/bin/time", "-f", "%U %S %M", *command],
            capture_output=True,
            text=True,
        )
        if done.returncode != status:
            sys.exit(f"{label}: exit status {done.returncode}\n{done.stderr}")
        user, system, peak_kib = map(float, done.stderr.splitlines()[-1].split())
        runs.append((user + system, peak_kib / 1024))
    seconds, peak_mib = min(runs)
    print(f"{label}: {seconds:.1f} s of CPU time, {peak_mib:.0f} MiB", flush=True)


def write_log(path, size_bytes):
    with path.open("w") as log:
        written = log.write(record("start", command="job"))
        count = 0
        while written < size_bytes:
            count += 1
            figures = device(GIB + count % 7 * MIB, 2 * GIB)
            written += log.write(record("sample", count, devices=[figures]))
    return count


def events():
    """Whether it allocates, the block's number and its size, for each event."""
    generator = random.Random(1)
    sizes = {}
    for _ in range(EVENT_COUNT):
        block = generator.randrange(2 * LIVE_BLOCKS)
        if block in sizes:
            yield False, block, sizes.pop(block)
        else:
            sizes[block] = generator.randrange(1, MIB)
            yield True, block, sizes[block]


def write_csv(path):
    with path.open("w") as trace:
        trace.write("op,id,bytes,stream\n")
        for allocates, block, size in events():
            trace.write(f"{'alloc' if allocates else 'free'},{block},{size},0\n")


def write_snapshot(path):
    trace = [
        {
            "action": "alloc" if allocates else "free_completed",
            "addr": 0x7F00_0000_0000 + block * MIB,
            "size": size,
            "stream": 0,
        }
        for allocates, block, size in events()
    ]
    with path.open("wb") as snapshot:
        pickle.dump({"segments": [], "device_traces": [trace]}, snapshot)


def count_flagged(vrampool, path, sample_count, leaked_bytes):
    flagged = 0
    for seed in range(RUNS):
        generator = random.Random(seed)
        levels = [
            GIB + generator.randrange(4 * GIB) + leaked_bytes * i // sample_count
            for i in range(sample_count)
        ]
        report = subprocess.check_output(
            [vrampool, "report", "--json", write(path, job(levels))]
        )
        flagged += json.loads(report)["rows"][0]["leaks"]
    return flagged


def main(vrampool, folder):
    path = folder / "input"
    for size_bytes in (GIB // 4, GIB):
        count = write_log(path, size_bytes)
        label = f"log of {size_bytes // MIB} MiB, {count:,} samples"
        measure(label, [vrampool, "report", path])

    # With no runtime to be had, `replay` stops after it has read the trace.
    replay = [vrampool, "replay", "--cudart", folder / "absent", path]
    for kind, write_trace in (("CSV", write_csv), ("snapshot", write_snapshot)):
        write_trace(path)
        measure(f"{kind} of {EVENT_COUNT:,} events", replay, STATUS_MISSING)

    for sample_count in (60, 600):
        healthy, leaking = (
            count_flagged(vrampool, path, sample_count, leaked_bytes)
            for leaked_bytes in (0, 4 * GIB)
        )
        print(
            f"{sample_count} samples: flagged {healthy} of {RUNS} healthy runs, "
            f"and {leaking} of {RUNS} that leak"
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(sys.argv[1], Path(scratch))
