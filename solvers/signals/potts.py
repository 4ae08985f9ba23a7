"""The best piecewise constant signal, by optimal partitioning with functional pruning (Maidstone et al.).

The best cost so far, as a function of the last segment's level, is kept as pieces of parabolas, one or more for each
start that can still win. Noise leaves about log n of them, whether or not anything changes. Later points add the same
to every parabola, so the pieces lag `min_segment` points behind: a start never displaces another before it is legal.
"""

from math import log

import numpy as np

from solvers.arrays import Indices, Matrix, Vector
from solvers.compiled import in_place_kernel, subroutine
from solvers.runtime import checkpoint
from solvers.signals.smoother import Proof, Smoothed, Smoother, geometric

# A piece: its parabola (weight, mean, least cost), the level where it ends, and its segment's first point.
_WEIGHT, _MEAN, _COST, _END, _START = range(5)


class Segmenter(Smoother):
    """For a `Jumps` penalty."""

    needs_bridges = True

    @property
    def price(self) -> float:
        """The modified BIC's 3 log n noise variances, raised where few points make their estimate unsure."""
        count = len(self.signal.kept)
        doubt = 1 if self.given_noise_sd else 1 + 20 / count
        return 3 * log(max(count, 2)) * doubt * self.noise_sd**2 / count or 1.0

    def grid(self, length: int) -> Vector:
        """The price is one of the lambdas."""
        variance = float(self.signal.losses(np.array([[self.signal.mean]]))[0])
        lambdas = geometric(max(variance, self.price), self.price / 30, length)
        lambdas[np.abs(np.log(lambdas / self.price)).argmin()] = self.price
        return lambdas

    def solve(self, lambdas: Vector) -> Smoothed:
        values = np.empty((len(lambdas), len(self.signal.y)))
        for strength, row in zip(lambdas, values, strict=True):
            _fill_levels(self.signal.y, self.signal.weights, self._best_starts(strength), row)
        self.effort.steps += len(lambdas)
        return Smoothed(values, {"size": self.penalty.value(values[:, None]) + 1})

    def prove(self, solved: Smoothed, strength: float, allowed_gap: float) -> Proof:
        details = self.penalty.details(solved.values[0])
        return Proof(solved.values[0], len(details["change_points"]), None, details)

    def criterion(self, name: str, lambdas: Vector, figures: dict[str, Vector]) -> Vector:
        return np.asarray(figures["loss"] + self.price * (figures["size"] - 1))

    def _best_starts(self, strength: float) -> Indices:
        """For each length, where the last segment of the best solution of that length starts."""
        signal, shortest = self.signal, self.penalty.min_segment
        count, (low, high) = len(signal.y), signal.limits
        starts, costs = np.zeros(count + 1, np.int64), np.full(shortest, np.inf)
        reach = 2 * (high - low) or 1.0
        pieces, windows = np.zeros((128, 5)), np.zeros((shortest + 1, 3))
        pieces[0, _END] = reach
        done, size = 0, 1
        while done < count:
            checkpoint()
            if 2 * size + 1 > len(pieces):
                pieces = np.vstack([pieces, pieces])
            done, size = _advance(
                signal.y, signal.weights, signal.mean, reach, strength, done, size, pieces, np.empty_like(pieces),
                windows, costs, starts,
            )  # fmt: skip
        return starts


class PricedSegmenter(Segmenter):
    """Each set of points pays its own price, so a fold learns nothing from the points that score it."""

    def solve(self, lambdas: Vector) -> Smoothed:
        return super().solve(np.array([self.price]))


@subroutine
def _merge(
    weight: float, mean: float, cost: float, other_weight: float, other_mean: float, other_cost: float
) -> tuple[float, float, float]:
    """The sum of two parabolas. Unlike running sums of squares, this loses no digits to a distant level."""
    total, distance = weight + other_weight, other_mean - mean
    shift = distance * (other_weight / total) if other_weight > 0 else 0.0
    return total, mean + shift, cost + other_cost + weight * shift * distance


@subroutine
def _keep(pieces: Matrix, at: int, weight: float, mean: float, cost: float, end: float, start: float) -> None:
    pieces[at, _WEIGHT], pieces[at, _MEAN], pieces[at, _COST] = weight, mean, cost
    pieces[at, _END], pieces[at, _START] = end, start


@in_place_kernel
def _advance(
    y: Vector, weights: Vector, level: float, reach: float, price: float, done: int, size: int, pieces: Matrix,
    spare: Matrix, windows: Matrix, costs: Vector, starts: Indices,
) -> tuple[int, int]:  # fmt: skip
    """Takes points until it is time for a checkpoint, or `pieces` may overflow. Returns `done` and `size`.

    The latest `shortest` points are a tail of one block and the head of the next. `windows` has the parabola of each
    such tail, and then that of the head. `costs` is a ring of the latest best costs.
    """
    shortest, work, given = len(costs), 0, pieces
    phase = done % shortest
    while done < len(y) and work < 2**24 and 2 * size + 1 <= len(pieces):
        weight, mean, cost = windows[shortest, 0], windows[shortest, 1], windows[shortest, 2]
        weight, mean, cost = _merge(weight, mean, cost, weights[done], y[done] - level, 0.0)
        done, phase = done + 1, phase + 1
        if phase == shortest:
            weight = mean = cost = 0.0
            for back in range(shortest):
                point = done - 1 - back
                weight, mean, cost = _merge(weight, mean, cost, weights[point], y[point] - level, 0.0)
                windows[shortest - 1 - back, 0], windows[shortest - 1 - back, 1] = weight, mean
                windows[shortest - 1 - back, 2] = cost
            phase, weight, mean, cost = 0, 0.0, 0.0, 0.0
        windows[shortest, 0], windows[shortest, 1], windows[shortest, 2] = weight, mean, cost
        start = done - shortest
        if start < 0:
            continue
        late_weight, late_mean, late_cost = _merge(
            windows[phase, 0], windows[phase, 1], windows[phase, 2], weight, mean, cost
        )
        point_weight, point_value = (weights[start - 1], y[start - 1] - level) if start else (0.0, 0.0)
        fresh, best, best_start = costs[phase] + price, np.inf, 0.0
        kept, edge, covered = 0, -reach, -reach
        for piece in range(size):
            weight, mean, cost = _merge(
                pieces[piece, _WEIGHT], pieces[piece, _MEAN], pieces[piece, _COST], point_weight, point_value, 0.0
            )
            low, high, room = edge, pieces[piece, _END], fresh - cost
            edge = high
            if weight * max((low - mean) ** 2, (high - mean) ** 2) > room:
                if room < 0:
                    continue
                radius = np.sqrt(room / weight)
                low, high = max(low, mean - radius), min(high, mean + radius)
                if low >= high:
                    continue
            if low > covered:
                _keep(spare, kept, 0.0, 0.0, fresh, low, float(start))
                kept += 1
            _keep(spare, kept, weight, mean, cost, high, pieces[piece, _START])
            kept, covered = kept + 1, high
            cost = _merge(weight, mean, cost, late_weight, late_mean, late_cost)[2]
            if cost < best:
                best, best_start = cost, pieces[piece, _START]
        if covered < reach:
            _keep(spare, kept, 0.0, 0.0, fresh, reach, float(start))
            kept += 1
        if fresh + late_cost < best:
            best, best_start = fresh + late_cost, float(start)
        costs[phase], starts[done] = best, int(best_start)
        pieces, spare, size, work = spare, pieces, kept, work + kept
    for piece in range(size):
        for column in range(5):
            given[piece, column] = pieces[piece, column]
    return done, size


@in_place_kernel
def _fill_levels(y: Vector, weights: Vector, starts: Indices, values: Vector) -> None:
    end = len(y)
    while end:
        weight = mean = 0.0
        for point in range(starts[end], end):
            weight, mean, _ = _merge(weight, mean, 0.0, weights[point], y[point], 0.0)
        for point in range(starts[end], end):
            values[point] = mean
        end = starts[end]
