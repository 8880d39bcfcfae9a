"""The ways in which a job can be run: with the pool's settings, or without it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

MIB = 1 << 20
GIB = 1 << 30

# Every job of a framework fits in this, with its context.
CAP_BYTES = 6 * GIB

GROWTH_MODES = ("elastic", "auto_growth", "naive_best_fit", "fixed")
FRAMEWORK_MODES = ("auto", "cooperate", "takeover", "ignore")


@dataclass(frozen=True)
class Mode:
    name: str
    settings: Mapping[str, str] = field(default_factory=dict)
    has_pool: bool = True

    def plus(self, note: str = "", **settings: object) -> Mode:
        return replace(
            self,
            name=f"{self.name}, {note}" if note else self.name,
            settings={**self.settings, **{k: str(v) for k, v in settings.items()}},
        )

    @property
    def is_takeover(self) -> bool:
        return self.settings.get("POOL_FRAMEWORK") == "takeover"

    @property
    def must_page(self) -> bool:
        """Modes with a floor page too, but have a use where they cannot."""
        return (
            self.settings.get("GROWTH_MODE") == "elastic"
            and self.settings.get("POOL_FRAMEWORK", "auto") == "auto"
        )

    def without_pool(self) -> Mode:
        """The same job on the same allocator of its framework, with no vrampool."""
        # Otherwise JAX would take most of the card from the jobs beside it.
        mode = replace(self, has_pool=False).plus(XLA_PYTHON_CLIENT_PREALLOCATE="false")
        if not self.is_takeover:
            return mode
        return mode.plus(
            PYTORCH_ALLOC_CONF="backend:cudaMallocAsync",
            XLA_PYTHON_CLIENT_ALLOCATOR="cuda_async",
        )


def capped(growth: str = "", framework: str = "") -> Mode:
    """An empty word leaves that setting at its default."""
    settings = {"GROWTH_MODE": growth, "POOL_FRAMEWORK": framework}
    given = {name: word for name, word in settings.items() if word}
    name = ", ".join(given.values()) or "cap alone"
    return Mode(name, given).plus(POOL_LIMIT=CAP_BYTES)


STOCK = Mode("stock", has_pool=False)
EXPANDABLE = Mode(
    "expandable_segments",
    {"PYTORCH_ALLOC_CONF": "expandable_segments:True"},
    has_pool=False,
)
DEFAULTS = Mode("defaults")
PAGED = capped("elastic")
SLEEPING = PAGED.plus(
    "sleeping", POOL_SLEEP="auto", POOL_SLEEP_MS=500, POOL_LOG_LEVEL="events"
)
# The language model needs more than this.
SPILLING = PAGED.plus("spilling", POOL_LIMIT=GIB, POOL_OVERHEAD=0, POOL_SPILL="4G")
