"""Each fold's means and covariances from one pass, and a few rows that have the same.

The squared loss sees its rows only through these moments. So the stand-in rows give every fit, validation error and
duality gap that the real ones would, and the ordinary solvers need not know the difference.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from solvers.arrays import Indices, Matrix, SmallIndices, Vector
from solvers.compiled import in_place_kernel
from solvers.errors import ProblemError
from solvers.runtime import checkpoint
from solvers.streaming.stream import Batch, FrozenVector, Sweep

# A direction with less than this share of the largest variance is rounding in the sums.
_NOISE = 1e-13


@dataclass(frozen=True)
class Summary:
    """Of the features, then the offset if there is one, then the target less the offset. All less an origin."""

    rows: int
    weight: float
    least_weight: float
    mean: Vector
    # The weighted sums of products about the mean.
    scatter: Matrix

    def __add__(self, other: "Summary") -> "Summary":
        """Sums about their own means lose no digits, however far apart the means are."""
        weight, distance = self.weight + other.weight, other.mean - self.mean
        share = other.weight / weight
        scatter = self.scatter + other.scatter + np.outer(distance * (self.weight * share), distance)
        least = min(self.least_weight, other.least_weight)
        return Summary(self.rows + other.rows, weight, least, self.mean + share * distance, scatter)

    def directions(self) -> Matrix:
        """Rows whose products add up to the covariances. Those of the directions that never vary are zero."""
        correlations, spread = self._correlations()
        values, vectors = np.linalg.eigh(correlations)
        lengths = np.sqrt(np.where(values > _NOISE * values[-1], values, 0))
        return np.asarray((vectors * lengths).T * (spread / np.sqrt(self.weight)))

    def nearly_dependent(self, feature_count: int) -> bool:
        """Whether an unpenalised fit from these sums would keep fewer than eight digits."""
        correlations, spread = self._correlations()
        varying = np.flatnonzero(spread[:feature_count])
        values = np.linalg.eigvalsh(correlations[np.ix_(varying, varying)])
        return bool(len(values) and values[0] < 1e-8 * values[-1])

    def _correlations(self) -> tuple[Matrix, Vector]:
        spread = np.sqrt(np.maximum(self.scatter.diagonal(), 0))
        unit = np.where(spread > 0, spread, 1)
        return self.scatter / unit / unit[:, None], spread


@dataclass(frozen=True)
class StandIns:
    x: Matrix
    y: Vector
    weights: Vector
    offset: Vector | None
    parts: Indices
    # How many real rows each stands for.
    counts: Vector


@dataclass(frozen=True)
class Streamed:
    sweep: Sweep
    # Each fold's.
    summaries: list[Summary]
    origin: Vector
    # What was taken off the target.
    level: float
    # How many questions one pass has the memory for.
    most_questions: int


def summarise(origin: Vector, batches: Iterator[Batch]) -> dict[int, Summary]:
    """One shard's summary of each fold that it has rows of."""
    summaries: dict[int, Summary] = {}
    space = np.empty(0)
    # An overflow leaves an infinity, which is reported once the pass is over.
    with np.errstate(over="ignore", invalid="ignore"):
        for batch in batches:
            # Fresh memory for each batch would cost as much as the sums.
            if len(space) < (size := (len(origin) + 1) * len(batch.y)):
                space = np.empty(size)
            for part, summary in _summaries(batch, origin, space[:size].reshape(-1, len(batch.y))):
                summaries[part] = summaries[part] + summary if part in summaries else summary
    return summaries


def _summaries(batch: Batch, origin: Vector, table: Matrix) -> Iterator[tuple[int, Summary]]:
    """`table` is room for the columns, with their rows sorted by fold and weighted, and for the weights' roots."""
    columns = [*batch.columns, *([batch.y] if batch.offset is None else [batch.offset, batch.y - batch.offset])]
    order, counts = batch.parts.astype(np.uint8).argsort(kind="stable"), np.bincount(batch.parts)
    parts = np.flatnonzero(counts)
    ends, weights = counts[parts].cumsum(), batch.weights[order]
    runs = [slice(end - count, end) for count, end in zip(counts[parts].tolist(), ends.tolist(), strict=True)]
    # About a point of the data, a constant column sums to exactly zero.
    heaviest = order[[run.start + weights[run].argmax() for run in runs]]
    references, rows = np.array([column[heaviest] for column in columns]), order.astype(np.uint32)
    np.sqrt(weights, out=table[-1])
    for column, reference, target in zip(columns, references, table, strict=False):
        _gather(column, rows, ends, reference, table[-1], target)
    for part, run, reference in zip(parts.tolist(), runs, references.T, strict=True):
        checkpoint()
        sums = table[:, run] @ table[:, run].T
        weight, totals = float(sums[-1, -1]), sums[-1, :-1]
        mean, scatter = reference - origin + totals / weight, sums[:-1, :-1] - np.outer(totals / weight, totals)
        yield part, Summary(run.stop - run.start, weight, float(weights[run].min()), mean, scatter)


@in_place_kernel
def _gather(
    column: FrozenVector, order: SmallIndices, ends: Indices, references: Vector, roots: Vector, target: Vector
) -> None:
    start = 0
    for run in range(len(ends)):
        rows, own_roots, own = order[start : ends[run]], roots[start : ends[run]], target[start : ends[run]]
        reference, start = references[run], ends[run]
        for position in range(len(rows)):
            own[position] = (column[rows[position]] - reference) * own_roots[position]


def combine(shards: Iterable[dict[int, Summary]]) -> dict[int, Summary]:
    totals: dict[int, Summary] = {}
    with np.errstate(over="ignore", invalid="ignore"):
        for shard in shards:
            for part, summary in shard.items():
                totals[part] = totals[part] + summary if part in totals else summary
    if not all(np.isfinite(summary.scatter).all() for summary in totals.values()):
        raise ProblemError("data", "The sums overflowed: some columns, the weights or the target need rescaling.")
    return dict(sorted(totals.items()))


def total_of(summaries: list[Summary]) -> Summary:
    return sum(summaries[1:], summaries[0])


def stand_ins(summaries: list[Summary], has_offset: bool) -> StandIns:
    """For each fold, a pair of rows on either side of its mean along each of its principal directions."""
    width = len(summaries[0].mean)
    blocks = []
    for summary in summaries:
        checkpoint()
        reach = np.sqrt(width) * summary.directions()
        blocks += [summary.mean + reach, summary.mean - reach]
    table, each = np.vstack(blocks), 2 * width
    offset = table[:, -2].copy() if has_offset else None
    return StandIns(
        x=np.ascontiguousarray(table[:, : width - 1 - has_offset]),
        y=table[:, -1] + (0 if offset is None else offset),
        weights=np.repeat([summary.weight / each for summary in summaries], each),
        offset=offset,
        parts=np.arange(len(summaries)).repeat(each),
        counts=np.repeat([summary.rows / each for summary in summaries], each),
    )
