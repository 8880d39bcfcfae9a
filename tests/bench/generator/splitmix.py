"""Random numbers that depend on the seed alone.

Python promises a stable sequence only for random.random(), and not for its
integers or choices. This is the SplitMix64 algorithm.
"""

from __future__ import annotations

MASK = 2**64 - 1


class SplitMix:
    def __init__(self, seed: int) -> None:
        self._state = seed

    def _next(self) -> int:
        self._state = (self._state + 0x9E3779B97F4A7C15) & MASK
        value = self._state
        value = ((value ^ (value >> 30)) * 0xBF58476D1CE4E5B9) & MASK
        value = ((value ^ (value >> 27)) * 0x94D049BB133111EB) & MASK
        return value ^ (value >> 31)

    def between(self, least: int, most: int, step: int = 1) -> int:
        """One of least, least + step, ... up to and including most."""
        return least + self._next() % ((most - least) // step + 1) * step
