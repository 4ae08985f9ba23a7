"""Least squares and ridge in closed form, with leave-one-out and the criteria of a Gaussian prior."""

from collections.abc import Iterator
from typing import cast
from weakref import WeakKeyDictionary, proxy

import numpy as np

from solvers.algorithms.certificate import Certificate
from solvers.algorithms.gram import Scaled
from solvers.algorithms.normal_equations import NormalEquations
from solvers.algorithms.spectrum import Spectrum, TallSpectrum, WideSpectrum
from solvers.algorithms.working_set import WorkingSet
from solvers.arrays import Floats, Matrix, Vector, blocks
from solvers.caching import cached_property
from solvers.compiled import kernel
from solvers.methods.base import LARGEST_SQUARE
from solvers.path import Solution, Stretch
from solvers.penalties.base import ConvexPenalty
from solvers.quadratic.minimiser import Effort
from solvers.runtime import checkpoint, share_out
from solvers.sample import Sample
from solvers.selection.smoothness import l_curve, log_evidence

_UNEVEN = 30


class Decomposed:
    """One sample's ridge problem. Its spectrum is found only if something needs it."""

    def __init__(self, sample: Sample, lambdas: Vector, wants_spectrum: bool) -> None:
        self._scaled, self._lambdas = (scaled := Scaled(sample)), lambdas
        self._equations = None
        has_gram = not scaled.tall or sample.moments.covariance is not None
        if not wants_spectrum and has_gram and lambdas[-1] > 0 and len(scaled.penalised) and not len(scaled.free):
            equations = NormalEquations(scaled, lambdas)
            self._equations = equations if equations.trusted else None

    @cached_property
    def spectrum(self) -> Spectrum:
        sample, tall = self._scaled.sample, self._scaled.tall
        kind = TallSpectrum if tall else WideSpectrum
        if self._lambdas.any():
            # Coefficients that are rebuilt from the rows lose digits as the factors spread out.
            multiple = self._scaled.multiple
            uneven = 0 < len(multiple) <= LARGEST_SQUARE and multiple.max() > _UNEVEN * multiple.min()
            return (TallSpectrum if uneven else kind)(self._scaled, self._lambdas[-1])
        # Columns of one length make the rank cut blind to units, but would change which of many solutions is smallest.
        if tall and not np.allclose(sample.mean_squares[~sample.constant], 1):
            spectrum = TallSpectrum(Scaled(sample, sample.mean_squares), 0.0)
            if spectrum.inverses(np.zeros(())).all():
                return spectrum
        return kind(Scaled(sample, np.ones(sample.design.feature_count)), 0.0)

    def coefficients(self, lambdas: Vector) -> Matrix:
        if self._equations:
            return self._equations.coefficients(lambdas)
        return self.spectrum.coefficients(self.spectrum.products * self.spectrum.inverses(lambdas))

    def degrees_of_freedom(self, strength: float) -> float:
        if self._equations:
            return self._equations.degrees_of_freedom(strength)
        return float(self.spectrum.squares @ self.spectrum.inverses(np.array(strength)))

    def penalties(self, lambdas: Vector) -> tuple[Vector, Vector]:
        """R(u), and its derivative in lambda."""
        free = self.spectrum.free_count
        inverses = self.spectrum.inverses(lambdas)[:, free:]
        squares = (self.spectrum.products[free:] * inverses) ** 2
        return squares.sum(axis=1), -2 * (squares * inverses).sum(axis=1)

    def flat_count(self) -> int:
        return self.spectrum.free_count + self._scaled.sample.problem.fit_intercept

    def log_evidence(self, lambdas: Vector, objectives: Vector) -> Vector:
        """Minus infinity where lambda is zero: a flat prior gives the data no probability."""
        squares, positive = self.spectrum.squares[self.spectrum.free_count :], lambdas > 0
        logs = np.log(np.where(positive, lambdas, 1))[:, None]
        volumes = np.logaddexp(0, np.log(np.maximum(squares, 1e-300)) - logs).sum(axis=1)
        evidence = log_evidence(objectives, volumes, self._scaled.sample.weights, self.flat_count())
        return np.where(positive, evidence, -np.inf)


class Spectral(WorkingSet):
    """Shares the grid and, for a positive lambda, the certificate of the iterative algorithm."""

    def __init__(self, leave_one_out: bool = False) -> None:
        self._leave_one_out = leave_one_out
        self.decomposed: WeakKeyDictionary[Sample, Decomposed] = WeakKeyDictionary()

    def path(self, sample: Sample, lambdas: Vector, effort: Effort) -> Iterator[Stretch]:
        whole = len(sample.rows) == np.count_nonzero(sample.problem.data.weights)
        decomposed = self.decomposed[sample] = Decomposed(proxy(sample), lambdas, self._leave_one_out and whole)
        effort.steps += 1
        for batch in blocks(len(lambdas), max(1, 2**20 // sample.design.feature_count)):
            checkpoint()
            yield _stretch(sample, decomposed.coefficients(lambdas[batch]))

    def finish(self, sample: Sample, strength: float, model: Stretch, tolerance: float, effort: Effort) -> Solution:
        if strength and not cast(ConvexPenalty, sample.penalty).unpenalised(sample.design.feature_count).all():
            return super().finish(sample, strength, model, tolerance, effort)
        # With no penalty the best dual point is the residual less its projection on the features.
        spectrum = self.decomposed[sample].spectrum
        inverses = spectrum.inverses(np.zeros(()))
        for _ in range(3):
            eta = sample.predict(model)[0]
            residual = sample.y[0] - eta[0]
            mean = sample.problem.fit_intercept * (residual @ sample.weights)
            products = spectrum.correlate(residual - mean)
            gap = float(products**2 @ inverses + mean**2)
            certificate = Certificate(model, eta, float(sample.mean_loss(eta)), gap, np.empty((0, 0)))
            if certificate.meets(1e-30, sample):
                break
            model = _stretch(
                sample, sample.standardised(model)[0][0] + spectrum.coefficients((products * inverses)[None])
            )
        return certificate.solution(tolerance, sample)

    def degrees_of_freedom(self, sample: Sample, strength: float, model: Stretch) -> float | None:
        return round(self.decomposed[sample].degrees_of_freedom(strength), 10)

    def criterion(self, name: str, sample: Sample, lambdas: Vector, stretch: Stretch) -> list[float] | None:
        if name not in ("evidence", "l_curve"):
            return None
        decomposed = self.decomposed[sample]
        losses = np.concatenate([sample.mean_loss(sample.predict(run)) for run in stretch.runs(len(sample.rows))])
        penalties, slopes = decomposed.penalties(lambdas)
        if name == "l_curve":
            return list(l_curve(lambdas, losses, penalties, slopes))
        return list(-decomposed.log_evidence(lambdas, losses + lambdas * penalties))

    def leave_one_out(self, sample: Sample, lambdas: Vector) -> tuple[Floats, Floats] | None:
        spectrum, weights = self.decomposed[sample].spectrum, sample.weights
        centred = float(sample.problem.fit_intercept)
        equal = weights.min() == weights.max()
        # The other rows' weights are scaled back up to 1, which is the same as scaling lambda down.
        inverses = spectrum.inverses(lambdas * (1 - weights[0]))
        eta = np.empty((len(lambdas), 1, len(weights)))

        def fill(share: slice) -> bool:
            for block in blocks(share.stop - share.start, 1024):
                checkpoint()
                rows = slice(share.start + block.start, share.start + block.stop)
                scores = spectrum.scores(rows)
                if equal:
                    fitted, leverage = (inverses * spectrum.products) @ scores, inverses @ scores**2
                else:
                    fitted, leverage = _weighted_terms(
                        np.ascontiguousarray(scores.T), spectrum.squares, spectrum.products, spectrum.free_count,
                        np.ascontiguousarray(inverses), lambdas, weights[rows],
                    )  # fmt: skip
                room = 1 - weights[rows] * (centred + leverage)
                if room.min() < 1e-9:
                    return False
                eta[:, 0, rows] = sample.y[0, rows] - (spectrum.scaled.target[rows] - fitted) / room
            return True

        # A row that the model must pass through leaves the formula with 0 / 0.
        if not all(share_out(fill, len(weights), len(weights) * len(spectrum.squares) * 10)):
            return None
        offset = 0 if sample.offset is None else sample.offset
        return eta, sample.y - (sample.y - offset - sample.best_constant) / (1 - weights)


def _stretch(sample: Sample, u: Matrix) -> Stretch:
    intercepts = np.tile(sample.null_intercepts, (len(u), 1))
    return sample.to_stretch(np.arange(sample.design.feature_count), u[:, None], intercepts)


@kernel
def _weighted_terms(
    scores: Matrix,
    squares: Vector,
    products: Vector,
    free_count: int,
    inverses: Matrix,
    lambdas: Vector,
    weights: Vector,
) -> tuple[Matrix, Matrix]:
    """Fitted values and leverages where each row has its own lambda. `inverses` is zero past the rank cut."""
    fitted, leverage = np.empty((len(lambdas), len(weights))), np.empty((len(lambdas), len(weights)))
    for row in range(len(weights)):
        for model in range(len(lambdas)):
            strength, fit, hat = lambdas[model] * (1 - weights[row]), 0.0, 0.0
            for direction in range(len(squares)):
                denominator = squares[direction] + (strength if direction >= free_count else 0.0)
                share = scores[row, direction] / denominator if inverses[model, direction] > 0 else 0.0
                fit += share * products[direction]
                hat += share * scores[row, direction]
            fitted[model, row], leverage[model, row] = fit, hat
    return fitted, leverage
