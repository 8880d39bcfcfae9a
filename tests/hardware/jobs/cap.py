"""Checks that a framework can use its cap, and no more."""

from __future__ import annotations

import ctypes
import os
from collections.abc import Callable

from channel import require, say

PIECE_BYTES = 256 << 20


def fill(allocate_piece: Callable[[], object], refusal_text: str) -> None:
    """Leaves nothing allocated. With no pool there is no cap to fill."""
    if not hasattr(ctypes.CDLL(None), "vrampool_version"):
        return
    cap_bytes = int(os.environ["POOL_LIMIT"])
    pieces: list[object] = []
    try:
        while len(pieces) * PIECE_BYTES <= cap_bytes:
            pieces.append(allocate_piece())
    except Exception as error:
        if refusal_text not in f"{type(error).__name__}: {error}":
            raise
    got_bytes = len(pieces) * PIECE_BYTES
    pieces.clear()
    say(got_bytes=got_bytes)
    # The context and the framework's own margins take some of it.
    require(
        cap_bytes // 3 <= got_bytes <= cap_bytes,
        f"it got {got_bytes} bytes under a cap of {cap_bytes}",
    )
