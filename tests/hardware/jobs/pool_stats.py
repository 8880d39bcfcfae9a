"""What the preloaded library says of the job itself."""

from __future__ import annotations

import ctypes

from channel import require


class Stats(ctypes.Structure):
    """The start of struct vrampool_stats."""

    _fields_ = [("earlier", ctypes.c_uint64 * 4), ("held_bytes", ctypes.c_uint64)]


get_stats = ctypes.CDLL(None).vrampool_get_stats


def held_bytes() -> int:
    stats = Stats()
    status = get_stats(0, ctypes.byref(stats), ctypes.c_size_t(ctypes.sizeof(stats)))
    require(status == 0, f"vrampool_get_stats gave status {status}")
    return int(stats.held_bytes)
