"""Reads from a job's log whether the pool was in effect, and what it held."""

from __future__ import annotations

from .job import Job
from .modes import MIB, Mode

HEADER = ["Backings", "Peak held, MiB", "Context, MiB", "Allocations by library"]


def mebibytes(size_bytes: int | None) -> str:
    return "unknown" if size_bytes is None else f"{size_bytes / MIB:,.0f}"


def problem(job: Job, mode: Mode) -> str:
    """Empty if the log shows what the mode promises. A bypassed pool would pass."""
    device = job.summary
    if not device or not device["allocations"]:
        return "no allocation reached vrampool"
    cap_bytes = int(mode.settings.get("POOL_LIMIT", device["total_bytes"]))
    if device["cap_bytes"] > cap_bytes or device["peak_held_bytes"] > cap_bytes:
        held, cap = mebibytes(device["peak_held_bytes"]), mebibytes(device["cap_bytes"])
        return f"the cap did not hold: {held} MiB held, under one of {cap} MiB"
    if mode.is_takeover and not device["pool_hits"]:
        return "takeover served no request from the pool"
    if mode.must_page and not any(each["paged"] for each in device["frameworks"]):
        why = warnings(job) or "the log gives no reason"
        return f"PyTorch's cache was not paged: {why}"
    return ""


def moved_bytes_by_cap(job: Job) -> dict[int, int]:
    """For a job whose processes each have a cap of their own."""
    return {
        device["cap_bytes"]: device["moved_bytes"]
        for record in job.log
        if record["type"] == "summary"
        for device in record["devices"]
    }


def warnings(job: Job) -> str:
    texts = [record["text"] for record in job.log if record["type"] == "message"]
    return "; ".join(dict.fromkeys(texts))


def cells(job: Job) -> list[str]:
    """A row under HEADER."""
    device = job.summary
    if not device:
        return [""] * len(HEADER)
    return [
        f"{device['backing']}, {device['ordered_backing']}",
        mebibytes(device["peak_held_bytes"]),
        mebibytes(device["overhead_bytes"]),
        ", ".join(f"{h['library']} {h['allocations']}" for h in device["holders"]),
    ]
