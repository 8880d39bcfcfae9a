"""The row for the speed of a sleep and a wake, beside plain copies."""

from __future__ import annotations

from dataclasses import replace

from launcher import COSTS, COSTS_LEGEND, GIB, MIB, POOLS, Card, Contender, Launcher
from results import Results, Table

SIZE_MIB = 512
BATCH_MIB = 64  # SLEEP_BATCH_BYTES
PIECE_MIB = 2  # STAGING_PIECE_BYTES
TARGET = 0.8
WAYS = {"out": "sleep", "in": "wake"}

Figures = dict[str, float]


def measure(launcher: Launcher, pool: Contender, card: Card, rounds: int) -> Figures:
    settings = {**pool.settings, "POOL_SLEEP": "manual", "POOL_LOG_LEVEL": "error"}
    sleeper = replace(pool, allocator="plain", settings=settings)
    command = launcher.build / "vrampool"
    return launcher.figures("sleep", sleeper, card, SIZE_MIB, rounds, command)


def per_gib(duration_ns: float) -> str:
    return f"{duration_ns / 1e9 * GIB / (SIZE_MIB * MIB):.3f}"


def modelled_ns(timed: Figures, priced: Figures, way: str) -> tuple[float, float]:
    """Of a plain copy, and of the pool.

    The bus works beside the CPU, but for one piece of each batch. The driver's
    calls overlap nothing.
    """
    bus_ns = priced[f"bus_{way}_ns"]
    copy_ns = max(timed[f"cpu_{way}_ns"], bus_ns)
    unshared_ns = bus_ns * PIECE_MIB / BATCH_MIB
    return copy_ns, copy_ns + unshared_ns + priced[f"calls_{way}_ns"]


def run(launcher: Launcher, card: Card, repeats: int, results: Results) -> None:
    measured = [["What", "vrampool", "Copy by pinned buffers", "One cudaMemcpy"]]
    modelled = [["What", "vrampool", "Plain copy"]]
    for pool in launcher.available(card, *POOLS):
        # The first round also has the trial copy.
        timed = measure(launcher, pool, card, repeats + 1)
        priced = [
            measure(launcher, pool, replace(card, costs=costs), 2)
            for costs in (COSTS if card.simulated_bytes else ())
        ]
        for way, verb in WAYS.items():
            what = f"{verb}, {pool.pages}"
            times = [timed[f"{how}_{way}_ns"] for how in ("pool", "staged", "direct")]
            measured.append([what, *map(per_gib, times)])
            share = times[1] / times[0]
            results.judge(
                f"Measured speed of a {what}, of a plain copy's",
                f"{share:.0%}",
                f"{TARGET:.0%}",
                share >= TARGET,
            )
            if not priced:
                continue
            pairs = [modelled_ns(timed, each, way) for each in priced]
            own = " / ".join(per_gib(pool_ns) for _, pool_ns in pairs)
            modelled.append([what, own, per_gib(pairs[0][0])])
            shares = [copy_ns / pool_ns for copy_ns, pool_ns in pairs]
            results.judge(
                f"Modelled speed of a {what}, {COSTS_LEGEND}",
                " / ".join(f"{share:.0%}" for share in shares),
                f"{TARGET:.0%}",
                min(shares) >= TARGET,
            )
    results.tables.append(Table(f"Measured s/GiB, for {SIZE_MIB} MiB", measured))
    if len(modelled) > 1:
        results.tables.append(Table(f"Modelled s/GiB, {COSTS_LEGEND}", modelled))
