"""The benchmark's Markdown tables."""

import statistics
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from benchmarks.case import Case
from benchmarks.custom import CustomCase
from benchmarks.objective import SLACK, largest_excess
from benchmarks.timing import Outcome

SPEED_COLUMNS = ("Case", "Shape", "regfit", "Fastest peer", "Ratio", "Target", "Verdict", "Objective", "Other peers")
RESOURCE_COLUMNS = ("Check", "Measured", "Limit", "Verdict", "Detail")


@dataclass(frozen=True)
class Row:
    cells: tuple[str, ...]
    # Not a missed target, but a wrong answer or none.
    is_fault: bool = False

    def __str__(self) -> str:
        return f"| {' | '.join(self.cells)} |"


@dataclass(frozen=True)
class Comparison:
    """Both sides on one data set. Either may be absent."""

    shape: tuple[int, ...]
    true_features: frozenset[int]
    ours: Outcome | None
    peers: list[Outcome]
    peers_are_saved: bool


def heading(columns: tuple[str, ...]) -> str:
    return f"\n{Row(columns)}\n{Row(('---',) * len(columns))}"


def print_table(columns: tuple[str, ...], rows: Iterator[Row]) -> int:
    """Prints each row as it is measured, and counts the faults."""
    print(heading(columns))
    faults = 0
    for row in rows:
        print(row, flush=True)
        faults += row.is_fault
    return faults


def failure_row(name: str, error: Exception, columns: tuple[str, ...]) -> Row:
    cells = {columns[0]: name, "Verdict": "**failed**", columns[-1]: " ".join(str(error).split())}
    return Row(tuple(cells.get(column, "") for column in columns), is_fault=True)


def duration(seconds: float) -> str:
    return f"{1000 * seconds:.3g} ms" if seconds < 0.9995 else f"{seconds:.3g} s"


def verdict(is_met: bool) -> str:
    return "met" if is_met else "**missed**"


def speed_row(case: Case | CustomCase, comparisons: list[Comparison]) -> Row:
    """Over several data sets, the times are means."""
    first = comparisons[0]
    ours = [comparison.ours for comparison in comparisons if comparison.ours]
    peers = sorted(zip(*(comparison.peers for comparison in comparisons), strict=True), key=_mean_seconds)
    finished = [peer for peer in peers if _has_finished(peer)]
    cells = {"Case": case.name, "Shape": " x ".join(f"{length:,}" for length in first.shape)}
    cells["Target"] = f"{case.target:g}x" if case.target else ""
    cells["regfit"] = duration(_mean_seconds(ours)) if ours else ""
    cells["Other peers"] = "; ".join(_describe(peer) for peer in peers if peer not in finished[:1])
    if finished:
        cells["Fastest peer"] = _describe(finished[0]) + (" †" if first.peers_are_saved else "")
    is_worse = False
    if ours and finished:
        ratio = _mean_seconds(finished[0]) / _mean_seconds(ours)
        excess = max(
            largest_excess(np.array(comparison.ours.objectives), np.array(peer.objectives))
            for comparison in comparisons
            for peer in comparison.peers
            if peer.objectives
        )
        is_worse = excess > SLACK
        cells["Ratio"], cells["Objective"] = f"{ratio:.2f}x", f"{excess:+.0e}"
        if case.draws > 1:
            found, peer_found = (_times_recovered(side, comparisons) for side in (ours, finished[0]))
            cells["Objective"] += f"; true features in {found} of {case.draws}, peer {peer_found}"
            is_worse |= found < peer_found
        if is_worse or case.target:
            cells["Verdict"] = "**worse answer**" if is_worse else verdict(ratio >= case.target)
    return Row(tuple(cells.get(column, "") for column in SPEED_COLUMNS), is_worse)


def _mean_seconds(side: list[Outcome]) -> float:
    return statistics.mean(outcome.seconds for outcome in side)


def _has_finished(side: list[Outcome]) -> bool:
    return all(outcome.objectives for outcome in side)


def _describe(side: list[Outcome]) -> str:
    return f"{side[0].name} {'' if _has_finished(side) else 'over '}{duration(_mean_seconds(side))}"


def _times_recovered(side: list[Outcome], comparisons: list[Comparison]) -> int:
    pairs = zip(side, comparisons, strict=True)
    return sum(set(outcome.features) == comparison.true_features for outcome, comparison in pairs)
