"""Writes logs by hand, for histories that a real job would take long to make."""

import datetime
import json

MIB = 1 << 20
GIB = 1 << 30
START = datetime.datetime(2026, 3, 1, tzinfo=datetime.timezone.utc)
NASTY = '</script><img src=x onerror="document.title=1"><!-- "\\ \x1b[2J\x9b\n\u202eé'
CLEANED = '</script><img src=x onerror="document.title=1"><!-- "\\ ?[2J???é'


def record(kind, at=0, pid=7, host="node1", rank=None, **fields):
    time = (START + datetime.timedelta(seconds=at)).isoformat(timespec="milliseconds")
    head = {"schema": 1, "type": kind, "time": time, "pid": pid, "host": host}
    return json.dumps({**head, "rank": rank, "elapsed_seconds": at, **fields}) + "\n"


def device(live, peak=None, library="libjob.so", **fields):
    share = {"live_bytes": live, "peak_live_bytes": live if peak is None else peak}
    return {
        "device": 0,
        "total_bytes": 24 * GIB,
        "cap_bytes": 20 * GIB,
        **share,
        "held_bytes": live,
        "peak_held_bytes": share["peak_live_bytes"],
        "holders": [{"library": library, **share}],
        **fields,
    }


def pytorch(live, peak, held, stranded=0):
    return {
        "name": "pytorch",
        "allocator": "native",
        "live_bytes": live,
        "peak_live_bytes": peak,
        "held_bytes": held,
        "peak_held_bytes": held,
        "stranded_bytes": stranded,
    }


def line(where, live, inside):
    inner = {"line": inside, "function": "forward", "live_bytes": live}
    return {"line": where, "live_bytes": live, "tensors": 1, "inside": [inner]}


def job(levels, who=None, command="job", **fields):
    """The lines of a whole log, with a sample a second at each level of bytes."""
    who = who or {}
    lines = [record("start", command=command, **who)]
    peak = 0
    for at, live in enumerate(levels, 1):
        peak = max(peak, live)
        lines.append(
            record("sample", at, devices=[device(live, peak, **fields)], **who)
        )
    last = device(0, peak, **fields)
    return [*lines, record("summary", len(levels) + 1, devices=[last], **who)]


def totals(**fields):
    return {"state": "awake", "sleeps": 0, "wakes": 0, **fields}


def slept(waited=0, spilled=0):
    """A log of 40 samples, with a sleep from 10.5 s to 30.5 s that ends in a wait."""
    stays = 100 * MIB
    staying = [{"reason": "own_mapping", "bytes": stays}]

    def sleep_at(at):
        is_asleep = 10.5 <= at < 30.5
        waited_seconds = min(max(at - 30.5 + waited, 0), waited)
        return totals(
            state="waiting"
            if is_asleep and waited_seconds
            else "asleep"
            if is_asleep
            else "awake",
            sleeps=int(at >= 10.5),
            wakes=int(at >= 30.5),
            asleep_seconds=min(max(at - 10.5, 0), 20),
            waited_seconds=waited_seconds,
            staying=staying if at >= 10.5 else [],
        )

    def figures_at(at):
        on_host = 8 * GIB - stays if 10.5 <= at < 30.5 else 0
        late = spilled if at > 35 else 0
        return device(
            8 * GIB + late,
            held_bytes=8 * GIB - on_host,
            peak_held_bytes=8 * GIB,
            sleeping_bytes=on_host,
            spilled_bytes=late,
            peak_with_spill_bytes=8 * GIB + late,
        )

    events = [("sleep", 10.5), ("wake", 30.5), ("summary", 41)]
    events += [("sample", at) for at in range(1, 41)]
    lines = [record("start", command="job", sleep_mode="auto", priority="low")]
    for kind, at in sorted(events, key=lambda event: event[1]):
        is_move = kind in ("sleep", "wake")
        own = (
            {"moved_bytes": 8 * GIB - stays}
            if is_move
            else {"devices": [figures_at(at)]}
        )
        lines.append(record(kind, at, sleep=sleep_at(at), **own))
    return lines


def write(path, lines):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes("".join(lines).encode())
    return path


def kinds(row):
    return [finding["kind"] for finding in row["findings"]]
