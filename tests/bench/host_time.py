"""The rows that measure host time: pairs, threads and many live blocks."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median

from launcher import (
    CONTROL,
    CUB,
    LOOKUP,
    MIB,
    NO_POOL,
    PEERS,
    POOL,
    POOL_COUNTING,
    POOL_DEFAULT,
    POOL_DEFERRED,
    POOL_VIEWED,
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

LEAST_SPEEDUPS = ((TORCH, 10), (CUB, 5))
MOST_DEFERRED_RATIO = 2
LEAST_THREAD_GAIN = 1.7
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


def show_range(values: Sequence[float]) -> str:
    return f"{min(values):.2f} to {max(values):.2f}x"


Runs = list[dict[str, float]]


@dataclass
class HostRows:
    launcher: Launcher
    card: Card
    repeats: int
    results: Results

    def _repeat(
        self, workload: str, contenders: Sequence[Contender], *mixes: Sequence[int]
    ) -> list[dict[str, Runs]]:
        """For each mix, the runs of each contender that fits, by its label."""
        tables: list[dict[str, Runs]] = [
            {each.label: [] for each in contenders} for _ in mixes
        ]
        # Taking turns spreads a noisy spell over all of them.
        for _ in range(self.repeats):
            for each in contenders:
                for mix, runs in zip(mixes, tables):
                    runs[each.label].append(
                        self.launcher.figures(workload, each, self.card, *mix)
                    )
        return [
            {name: some for name, some in runs.items() if all(r["fits"] for r in some)}
            for runs in tables
        ]

    def _fastest(self, runs: Runs) -> Pair:
        whole_ns = min(run["host_ns"] for run in runs)
        share = median(run["cuda_share"] for run in runs)
        # A real driver's time is a true cost, so it stays in.
        own_ns = whole_ns * (1 - share) if self.card.simulated_bytes else whole_ns
        return Pair(whole_ns, own_ns, median(run["modelled_ns"] for run in runs))

    def _time_pairs(self, contenders: Sequence[Contender]) -> dict[str, Pair]:
        [runs] = self._repeat("pairs", contenders, WARM_MIX)
        return {label: self._fastest(some) for label, some in runs.items()}

    def _ratios_by_turn(self, over: Runs, under: Runs) -> tuple[float, float]:
        """The median over the turns, since a machine's speed can halve between two."""
        whole = median(a["host_ns"] / b["host_ns"] for a, b in zip(over, under))
        fastest = ratios(self._fastest(over), self._fastest(under))
        return whole, whole * fastest[1] / fastest[0]

    def pairs(self) -> None:
        contenders = self.launcher.available(
            self.card, POOL, POOL_VIEWED, POOL_DEFERRED, POOL_DEFAULT, *PEERS, CONTROL
        )
        [runs] = self._repeat("pairs", contenders, WARM_MIX)
        pairs = {label: self._fastest(some) for label, some in runs.items()}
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

        ours = runs.get(POOL.label)
        for peer, least in LEAST_SPEEDUPS:
            if ours and peer.label in pairs:
                speedups = self._ratios_by_turn(runs[peer.label], ours)
                self.results.judge(
                    f"Warm pair, speed over {peer.label}'s",
                    show_ratios(speedups),
                    f"at least {least}x",
                    min(speedups) >= least,
                )
        if ours and POOL_DEFERRED.label in pairs:
            slowdowns = self._ratios_by_turn(runs[POOL_DEFERRED.label], ours)
            self.results.judge(
                "Deferred cudaMalloc pair, time over the warm pair's",
                show_ratios(slowdowns),
                f"at most {MOST_DEFERRED_RATIO}x",
                max(slowdowns) <= MOST_DEFERRED_RATIO,
            )
        self._counted()

    def _counted(self) -> None:
        """The pair that goes to the driver's pool, which vrampool only counts."""
        pairs = self._time_pairs(
            self.launcher.available(self.card, POOL_COUNTING, NO_POOL)
        )
        if len(pairs) < 2:
            return
        ours, bare = pairs[POOL_COUNTING.label], pairs[NO_POOL.label]
        pairs["added"] = Pair(
            ours.whole_ns - bare.whole_ns,
            ours.own_ns - bare.own_ns,
            ours.modelled_ns - bare.modelled_ns,
        )
        rows = [["cudaMallocAsync with", "Whole, measured", "Own, measured"]]
        for label, pair in pairs.items():
            rows.append([label, f"{pair.whole_ns:.0f}", f"{pair.own_ns:.0f}"])
        self.results.tables.append(
            Table("Warm pair that the driver's pool serves: ns per pair", rows)
        )

    def threads(self, peers: Sequence[Contender] = PEERS) -> None:
        contenders = self.launcher.available(self.card, POOL, *peers, CONTROL)
        [runs] = self._repeat("threads", contenders, WARM_MIX)
        rows = [["Allocator", "One thread", "Two threads", "Gain", "Best rounds"]]
        gains = {}
        for each in contenders:
            if each.label not in runs:
                rows.append([each.label, NO_FIT, "", "", ""])
                continue
            one, two, gain, best = (
                median(run[name] for run in runs[each.label])
                for name in (
                    "one_pairs_per_us",
                    "two_pairs_per_us",
                    "gain",
                    "best_gain",
                )
            )
            gains[each.label] = gain
            rows.append(
                [each.label, f"{one:.2f}", f"{two:.2f}", f"{gain:.2f}x", f"{best:.2f}x"]
            )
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
        contenders = self.launcher.available(self.card, POOL, *PEERS, LOOKUP, CONTROL)
        few, many = self._repeat("pairs", contenders, FEW_MIX, MANY_MIX)
        rows = [["Allocator", "1,000 live", "100,000 live", "Growth in each run"]]
        for each in contenders:
            both = [runs.get(each.label, []) for runs in (few, many)]
            cells = [
                f"{pair.whole_ns:.0f} ({pair.own_ns:.0f})" if pair else NO_FIT
                for pair in (self._fastest(runs) if runs else None for runs in both)
            ]
            growths = [
                ratios(self._fastest([large]), self._fastest([small]))
                for small, large in zip(*both)
            ]
            ranges = ", ".join(
                f"{show_range(values)} {kind}"
                for values, kind in zip(zip(*growths), ("whole", "own"))
            )
            rows.append([each.label, *cells, ranges])
            if each is POOL:
                self.results.judge(
                    "100,000 live blocks, time per pair over 1,000's",
                    ranges or NO_FIT,
                    f"at most {MOST_GROWTH}x in every run",
                    max(map(max, growths)) <= MOST_GROWTH if growths else None,
                )
        self.results.tables.append(
            Table(
                "Live blocks, 512 B to 1 MiB: ns per pair, whole (own), measured", rows
            )
        )
