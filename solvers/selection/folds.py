"""Which rows train and which are scored."""

from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np
from scipy.sparse import csr_array

from solvers.arrays import Indices, Mask, Vector
from solvers.errors import ProblemError

Parts = tuple[int, ...]

NESTED_BELOW_ROWS = 300
_DEFAULT_FOLDS = 10


@dataclass(frozen=True)
class Validation:
    """None leaves a choice to `make_folds`. The arrays have an entry for every row."""

    method: str = "kfold"
    folds: int | None = None
    fraction: float = 0.2
    gap: int = 0
    nested: bool | None = None
    seed: int = 0
    fold_ids: Indices | None = None
    group_ids: Indices | None = None
    times: Vector | None = None
    strata: Indices | None = None


class Partition:
    """The rows, cut into parts that every split keeps whole. A row with no weight is in none."""

    def __init__(self, rows: Indices, labels: Indices) -> None:
        self.part_count = int(labels.max()) + 1
        self._rows, self._labels = rows, labels.astype(np.min_scalar_type(self.part_count))

    def rows_of(self, parts: Parts) -> Indices:
        return self._rows.take(np.flatnonzero(self._within(parts)))

    def rows_without(self, parts: Parts) -> Indices:
        return self._rows[~self._within(parts)] if parts else self._rows

    def counts(self, classes: Indices) -> csr_array:
        """Classes × parts: how many rows each has of each."""
        return csr_array((np.ones(len(self._rows)), (classes[self._rows], self._labels)))

    def _within(self, parts: Parts) -> Mask:
        if len(parts) == 1:
            return np.asarray(self._labels == parts[0])
        chosen = np.zeros(self.part_count, bool)
        chosen[list(parts)] = True
        return np.asarray(chosen[self._labels])


@dataclass(frozen=True)
class Split:
    """One fit. Its first scored set counts toward the validation curve, and its last toward the held-out error."""

    excluded: Parts
    scored: tuple[Parts, ...]


@dataclass(frozen=True)
class Folds:
    method: str
    partition: Partition
    count: int = 0
    nested: bool = False
    # Absent where each part is simply left out in turn.
    listed: list[Split] | None = None

    @property
    def one_row_each(self) -> bool:
        return self.method == "loo" and self.count == len(self.partition.rows_without(()))

    def splits(self) -> list[Split]:
        return self.listed or [Split((fold,), ((fold,),)) for fold in range(self.count)]

    def spare_parts(self, classes: Indices) -> Indices:
        """For each class, the fewest parts that hold it in any training set."""
        counts = self.partition.counts(classes)
        if self.listed is None:
            return np.asarray(np.diff(counts.indptr) - 1, np.int64)
        held = counts > 0
        kept = [held.sum(axis=1) - held[:, list(split.excluded)].sum(axis=1) for split in self.listed]
        return np.asarray(np.min(kept, axis=0), np.int64)

    def inner_count(self) -> int:
        if not self.nested:
            return 0
        return self.count * (self.count - 1) // 2 if self.count <= _DEFAULT_FOLDS + 1 else self.count * _DEFAULT_FOLDS

    def inner_splits(self) -> list[tuple[Split, Parts]]:
        """The fits of nested validation, each with the fold that each of its scored sets chooses for."""
        if not self.nested:
            return []
        if self.count <= _DEFAULT_FOLDS + 1:
            # One fit without two folds serves them both.
            return [(Split(pair, ((pair[1],), (pair[0],))), pair) for pair in combinations(range(self.count), 2)]
        splits: list[tuple[Split, Parts]] = []
        for fold in range(self.count):
            others = [other for other in range(self.count) if other != fold]
            for first in range(_DEFAULT_FOLDS):
                merged = tuple(others[first::_DEFAULT_FOLDS])
                splits.append((Split((fold, *merged), (merged,)), (fold,)))
        return splits


def make_folds(validation: Validation, weights: Vector, chooses: bool) -> Folds:
    """`chooses`: the folds' errors pick lambda and also report on it, so the two uses must be kept apart."""
    rows = np.flatnonzero(weights)
    method = validation.method
    if method == "none":
        return Folds(method, Partition(rows, np.zeros(len(rows), np.int64)))
    if method == "time_series":
        return _time_series(validation, rows, chooses)
    if method == "holdout":
        return _holdout(validation, rows, chooses)
    if validation.fold_ids is not None:
        labels = _given_folds(validation, rows)
    else:
        units = _units(validation, rows)
        unit_count = int(units.max()) + 1
        count = unit_count if method == "loo" else validation.folds or min(_DEFAULT_FOLDS, unit_count)
        if not 2 <= count <= unit_count:
            raise _too_few(validation, unit_count, max(count, 2))
        labels = units if method == "loo" else (_shuffled_ranks(validation, rows, units) % count)[units]
    folds = Folds(method, Partition(rows, labels), int(labels.max()) + 1)
    if validation.nested and folds.count < 3:
        raise ProblemError("validation.nested", "Nested validation needs three folds at least.")
    by_default = len(rows) < NESTED_BELOW_ROWS and folds.count >= 3
    return replace(folds, nested=chooses and (by_default if validation.nested is None else validation.nested))


def _units(validation: Validation, rows: Indices) -> Indices:
    """Each row's group, numbered from 0. Without groups a row is its own."""
    if validation.group_ids is None:
        return np.arange(len(rows))
    return np.unique(validation.group_ids[rows], return_inverse=True)[1]


def _shuffled_ranks(validation: Validation, rows: Indices, units: Indices) -> Indices:
    """An order of the units in which dealing them out in turn balances the strata and the sizes."""
    sizes = np.bincount(units)
    ranks = np.random.default_rng(validation.seed).permutation(len(sizes))
    if validation.strata is None and validation.group_ids is None:
        return ranks
    strata = np.zeros(len(sizes), np.int64)
    if validation.strata is not None:
        strata[units] = validation.strata[rows]
    ranks[np.lexsort((ranks, -sizes, strata))] = np.arange(len(sizes))
    return ranks


def _given_folds(validation: Validation, rows: Indices) -> Indices:
    assert validation.fold_ids is not None
    labels = np.unique(validation.fold_ids[rows], return_inverse=True)[1]
    if not labels.any():
        raise ProblemError("validation.fold_ids", "Every row is in the same fold. Give two folds at least.")
    if validation.group_ids is not None:
        units = _units(validation, rows)
        fold_of_unit = np.empty(units.max() + 1, np.int64)
        fold_of_unit[units] = labels
        if (split := fold_of_unit[units] != labels).any():
            raise ProblemError("validation.fold_ids", f"The group of row {rows[split.argmax()]} is in two folds.")
    return labels


def _holdout(validation: Validation, rows: Indices, chooses: bool) -> Folds:
    units = _units(validation, rows)
    unit_count, halves = int(units.max()) + 1, 2 if chooses else 1
    if unit_count <= halves:
        raise _too_few(validation, unit_count, halves + 1)
    held_count = min(max(round(validation.fraction * unit_count), halves), unit_count - 1)
    label_of_rank = np.zeros(unit_count, np.int64)
    label_of_rank[((np.arange(held_count) + 0.5) * unit_count / held_count).astype(int)] = (
        1 + np.arange(held_count) % halves
    )
    labels = label_of_rank[_shuffled_ranks(validation, rows, units)][units]
    held = tuple(range(1, halves + 1))
    return Folds("holdout", Partition(rows, labels), 1, listed=[Split(held, tuple((part,) for part in held))])


def _time_series(validation: Validation, rows: Indices, chooses: bool) -> Folds:
    """Cuts time into one more block than there are folds. Each fold scores a block, and trains on what came before."""
    times = rows if validation.times is None else validation.times[rows]
    _, moment_of_row, sizes = np.unique(times, return_inverse=True, return_counts=True)
    # How many rows come before each distinct time, and the most of them that leave the gap clear.
    before = np.concatenate([[0], np.cumsum(sizes)])
    trains_until = np.searchsorted(before, before - validation.gap, side="right") - 1
    usable = np.flatnonzero(trains_until[:-1] >= 1)
    count = validation.folds or min(_DEFAULT_FOLDS, len(usable))
    if not 1 + chooses <= count <= len(usable):
        message = f"{max(count, 1 + chooses)} times must have a past to train on, beyond the gap; {len(usable)} do."
        raise ProblemError("validation.folds" if validation.folds else "validation", message)
    starts = usable[np.arange(1, count + 1) * (len(usable) + 1) // (count + 1) - 1]
    cuts = np.unique([*starts, *trains_until[starts]])
    labels = np.searchsorted(cuts, moment_of_row, side="right")
    first_parts = (np.searchsorted(cuts, [starts, trains_until[starts]]) + 1).tolist()
    ends = [*first_parts[0][1:], len(cuts) + 1]
    splits = [
        Split(tuple(range(unseen, len(cuts) + 1)), (tuple(range(scored, end)),))
        for scored, unseen, end in zip(*first_parts, ends, strict=True)
    ]
    return Folds("time_series", Partition(rows, labels), count, listed=splits)


def _too_few(validation: Validation, found: int, needed: int) -> ProblemError:
    kind = "rows with weight" if validation.group_ids is None else "groups"
    message = f"This validation needs {needed} {kind}, and there are {found}. Use fewer folds, or the method `none`."
    return ProblemError("validation.folds" if validation.folds else "validation", message)
