"""The rows that measure host time: pairs, threads and many live blocks."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median

from launcher import (
    CONTROL,
    CUB,
    MIB,
    PEERS,
    POOL,
    POOL_DEFAULT,
    POOL_DEFERRED,
    TORCH,
    Card,
    Contender,
    Launcher,
)
from results import NO_FIT, Results, Table

# Live blocks, least bytes and most bytes.
WARM_MIX = (512, 512, 8 * MIB)
FEW_MIX = (1_000, 512, MIB)
MANY_MIX = (100_000, 512, MIB)

LEAST_SPEEDUPS = ((TORCH, 5), (CUB, 4))
MOST_DEFERRED_RATIO = 2
LEAST_THREAD_GAIN = 1.6
MOST_GROWTH = 1.5
# Under this, the machine itself did not give two threads a CPU each.
LEAST_CONTROL_GAIN = 1.8


@dataclass(frozen=True)
class Pair:
    whole_ns: float
    own_ns: float  # Without the time inside the simulator.
    modelled_ns: float


def ratios(over: Pair, under: Pair) -> tuple[float, float]:
    return over.whole_ns / under.whole_ns, over.own_ns / under.own_ns


def show_ratios(both: tuple[float, float]) -> str:
    return f"{both[0]:.2f}x whole, {both[1]:.2f}x own"


@dataclass
class HostRows:
    launcher: Launcher
    card: Card
    repeats: int
    results: Results

    def _repeat(
        self, workload: str, contenders: Sequence[Contender], mix: Sequence[int]
    ) -> dict[str, list[dict[str, float]]]:
        """The runs of each contender that fits, by its label."""
        runs: dict[str, list[dict[str, float]]] = {
            each.label: [] for each in contenders
        }
        # Taking turns spreads a noisy spell over all of them.
        for _ in range(self.repeats):
            for each in contenders:
                runs[each.label].append(
                    self.launcher.figures(workload, each, self.card, *mix)
                )
        return {
            label: some for label, some in runs.items() if all(r["fits"] for r in some)
        }

    def _time_pairs(
        self, contenders: Sequence[Contender], mix: Sequence[int]
    ) -> dict[str, Pair]:
        pairs = {}
        for label, runs in self._repeat("pairs", contenders, mix).items():
            whole_ns = min(run["host_ns"] for run in runs)
            share = median(run["cuda_share"] for run in runs)
            # A real driver's time is a true cost, so it stays in.
            own_ns = whole_ns * (1 - share) if self.card.simulated_bytes else whole_ns
            modelled_ns = median(run["modelled_ns"] for run in runs)
            pairs[label] = Pair(whole_ns, own_ns, modelled_ns)
        return pairs

    def pairs(self) -> None:
        contenders = self.launcher.available(
            self.card, POOL, POOL_DEFERRED, POOL_DEFAULT, *PEERS, CONTROL
        )
        pairs = self._time_pairs(contenders, WARM_MIX)
        rows = [["Allocator", "Whole, measured", "Own, measured", "Driver, modelled"]]
        for each in contenders:
            pair = pairs.get(each.label)
            if not pair:
                rows.append([each.label, NO_FIT, "", ""])
                continue
            modelled = f"{pair.modelled_ns:.0f}" if self.card.simulated_bytes else ""
            rows.append(
                [each.label, f"{pair.whole_ns:.0f}", f"{pair.own_ns:.0f}", modelled]
            )
        self.results.tables.append(
            Table("Warm pair, 512 B to 8 MiB, 512 live: ns per pair", rows)
        )

        ours = pairs.get(POOL.label)
        for peer, least in LEAST_SPEEDUPS:
            if ours and peer.label in pairs:
                speedups = ratios(pairs[peer.label], ours)
                self.results.judge(
                    f"Warm pair, speed over {peer.label}'s",
                    show_ratios(speedups),
                    f"at least {least}x",
                    min(speedups) >= least,
                )
        if ours and POOL_DEFERRED.label in pairs:
            slowdowns = ratios(pairs[POOL_DEFERRED.label], ours)
            self.results.judge(
                "Deferred cudaMalloc pair, time over the warm pair's",
                show_ratios(slowdowns),
                f"at most {MOST_DEFERRED_RATIO}x",
                max(slowdowns) <= MOST_DEFERRED_RATIO,
            )

    def threads(self, peers: Sequence[Contender] = PEERS) -> None:
        contenders = self.launcher.available(self.card, POOL, *peers, CONTROL)
        runs = self._repeat("threads", contenders, WARM_MIX)
        rows = [["Allocator", "One thread", "Two threads", "Gain"]]
        gains = {}
        for each in contenders:
            if each.label not in runs:
                rows.append([each.label, NO_FIT, "", ""])
                continue
            one = max(run["one_pairs_per_us"] for run in runs[each.label])
            two = max(run["two_pairs_per_us"] for run in runs[each.label])
            gains[each.label] = two / one
            rows.append([each.label, f"{one:.2f}", f"{two:.2f}", f"{two / one:.2f}x"])
        self.results.tables.append(
            Table("Threads on their own streams: pairs per µs, whole, measured", rows)
        )

        if POOL.label in gains:
            is_met = gains[POOL.label] >= LEAST_THREAD_GAIN
            can_tell = is_met or gains[CONTROL.label] >= LEAST_CONTROL_GAIN
            self.results.judge(
                "Two threads, throughput over one's",
                f"{gains[POOL.label]:.2f}x",
                f"at least {LEAST_THREAD_GAIN}x",
                is_met if can_tell else None,
            )
            if not can_tell:
                self.results.notes.append(
                    "Two threads are not judged: even the control gained only "
                    f"{gains[CONTROL.label]:.2f}x, so two CPUs were not free."
                )

    def live(self) -> None:
        contenders = self.launcher.available(self.card, POOL, *PEERS, CONTROL)
        few = self._time_pairs(contenders, FEW_MIX)
        many = self._time_pairs(contenders, MANY_MIX)
        rows = [["Allocator", "1,000 live", "100,000 live", "Growth"]]
        for each in contenders:
            both = [pairs.get(each.label) for pairs in (few, many)]
            cells = [
                f"{pair.whole_ns:.0f} ({pair.own_ns:.0f})" if pair else NO_FIT
                for pair in both
            ]
            growth = ratios(both[1], both[0]) if both[0] and both[1] else None
            rows.append([each.label, *cells, show_ratios(growth) if growth else ""])
            if each is POOL:
                self.results.judge(
                    "100,000 live blocks, time per pair over 1,000's",
                    show_ratios(growth) if growth else NO_FIT,
                    f"at most {MOST_GROWTH}x",
                    max(growth) <= MOST_GROWTH if growth else None,
                )
        self.results.tables.append(
            Table(
                "Live blocks, 512 B to 1 MiB: ns per pair, whole (own), measured", rows
            )
        )
