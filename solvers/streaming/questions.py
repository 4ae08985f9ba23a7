"""What a pass over the rows can be asked. Every answer is a sum over rows, so shards answer apart.

A model is a row of coefficients in the caller's units, with the intercept last. It applies to x less an origin.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from solvers.arrays import Floats, Indices, Matrix, Vector, blocks
from solvers.losses.base import SmoothLoss
from solvers.runtime import checkpoint
from solvers.selection.folds import Parts
from solvers.selection.metrics import Metric
from solvers.streaming.stream import Batch

_CELLS_IN_CACHE = 2**17

Answer = tuple[Floats, ...]


@dataclass(frozen=True)
class Block:
    # Features × rows, with a last feature of ones.
    x: Matrix
    y: Matrix
    weights: Vector
    offset: Vector | None
    parts: Indices
    floor: Vector

    def within(self, parts: Parts) -> "Block":
        rows = np.flatnonzero(np.isin(self.parts, parts))
        offset = None if self.offset is None else self.offset[rows]
        x, y = self.x[:, rows], self.y[:, rows]
        return Block(x, y, self.weights[rows], offset, self.parts[rows], self.floor[rows])

    def eta(self, models: Matrix) -> Floats:
        eta = models @ self.x
        if self.offset is not None:
            eta += self.offset
        return np.asarray(eta[:, None])


class Question(ABC):
    def answer_bytes(self) -> int:
        """Roughly. Most answers are a few numbers."""
        return 1000

    @abstractmethod
    def answer(self, loss: SmoothLoss, block: Block) -> Answer: ...


@dataclass(frozen=True)
class Slopes(Question):
    """On the rows outside `excluded`: each model's excess loss and gradient, the Hessian of one, and the least loss."""

    models: Matrix
    excluded: Parts
    curved: int

    def answer_bytes(self) -> int:
        count, width = self.models.shape
        return int(8 * (count * (width + 1) + width**2))

    def answer(self, loss: SmoothLoss, block: Block) -> Answer:
        weights = block.weights
        for part in self.excluded:
            weights = weights * (block.parts != part)
        eta = block.eta(self.models)
        scaled = block.x * np.sqrt(loss.curvature(block.y, eta[self.curved]).diagonal * weights)
        values, slopes = loss.value_and_slope(block.y, eta)
        values -= block.floor
        slopes *= weights
        return values @ weights, slopes[:, 0] @ block.x.T, scaled @ scaled.T, np.array(block.floor @ weights)


@dataclass(frozen=True)
class Errors(Question):
    """On the rows of `scored`: metrics × models."""

    models: Matrix
    scored: Parts
    metrics: tuple[str, ...]

    def answer(self, loss: SmoothLoss, block: Block) -> Answer:
        block = block.within(self.scored)
        eta = block.eta(self.models)
        return (np.array([Metric(name, loss).row_errors(block.y, eta) @ block.weights for name in self.metrics]),)


@dataclass(frozen=True)
class Gaps(Question):
    """The loss's share of the duality gap, at multiples of the slope that a Newton `step` from `model` would give.

    Also the number of rows whose predictor the step moves by more than a half.
    """

    model: Vector
    step: Vector
    multiples: tuple[float, ...]

    def answer(self, loss: SmoothLoss, block: Block) -> Answer:
        eta, change = block.eta(self.model[None])[0], self.step @ block.x
        dual = loss.slope(block.y, eta) + loss.curvature(block.y, eta).times(change[None])
        gaps = [loss.dual_gap(block.y, eta, multiple * dual) @ block.weights for multiple in self.multiples]
        return np.array(gaps), np.array(np.count_nonzero(np.abs(change) > 0.5))


def answer_all(
    loss: SmoothLoss, origin: Vector, questions: Sequence[Question], batches: Iterator[Batch]
) -> list[Answer]:
    """One shard's answers. Empty if it has no rows."""
    # A wild step may overflow, which only makes it a bad one.
    with np.errstate(over="ignore", invalid="ignore"):
        return add_up(_answers(loss, questions, block) for block in _blocks(loss, origin, batches))


def add_up(shares: Iterable[list[Answer]]) -> list[Answer]:
    totals: list[Answer] = []
    for share in filter(None, shares):
        with np.errstate(over="ignore", invalid="ignore"):
            totals = [tuple(map(np.add, *pair)) for pair in zip(totals, share, strict=True)] if totals else share
    return totals


def _answers(loss: SmoothLoss, questions: Sequence[Question], block: Block) -> list[Answer]:
    answers = []
    for question in questions:
        checkpoint()
        answers.append(question.answer(loss, block))
    return answers


def _blocks(loss: SmoothLoss, origin: Vector, batches: Iterator[Batch]) -> Iterator[Block]:
    for batch in batches:
        for rows in blocks(len(batch.y), max(1024, _CELLS_IN_CACHE // max(len(origin), 32))):
            y = batch.y[None, rows]
            x = np.array([*(column[rows] for column in batch.columns), np.ones(y.size)])
            x[:-1] -= origin[:, None]
            offset = None if batch.offset is None else batch.offset[rows]
            yield Block(x, y, batch.weights[rows], offset, batch.parts[rows], loss.floor(y))
