"""Least squares and ridge in closed form, with leave-one-out."""

from collections.abc import Iterator
from typing import cast
from weakref import WeakKeyDictionary, proxy

import numpy as np

from solvers.algorithms.certificate import Certificate
from solvers.algorithms.spectrum import Spectrum, TallSpectrum, WideSpectrum
from solvers.algorithms.working_set import WorkingSet
from solvers.arrays import Floats, Matrix, Vector, blocks
from solvers.compiled import kernel
from solvers.path import Solution, Stretch
from solvers.penalties.base import ConvexPenalty
from solvers.quadratic.minimiser import Effort
from solvers.runtime import checkpoint, share_out
from solvers.sample import Sample


class Spectral(WorkingSet):
    """Shares the grid and, for a positive lambda, the certificate of the iterative algorithm."""

    def __init__(self) -> None:
        self._spectra: WeakKeyDictionary[Sample, Spectrum] = WeakKeyDictionary()

    def path(self, sample: Sample, lambdas: Vector, effort: Effort) -> Iterator[Stretch]:
        spectrum = self._spectra[sample] = _decompose(proxy(sample), lambdas)
        effort.steps += 1
        for batch in blocks(len(lambdas), max(1, 2**20 // sample.design.feature_count)):
            checkpoint()
            yield _stretch(sample, spectrum.coefficients(spectrum.products * spectrum.inverses(lambdas[batch])))

    def finish(self, sample: Sample, strength: float, model: Stretch, tolerance: float, effort: Effort) -> Solution:
        if strength and not cast(ConvexPenalty, sample.penalty).unpenalised(sample.design.feature_count).all():
            return super().finish(sample, strength, model, tolerance, effort)
        # With no penalty the best dual point is the residual less its projection on the features.
        spectrum = self._spectra[sample]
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
        spectrum = self._spectra[sample]
        return round(float(spectrum.squares @ spectrum.inverses(np.array(strength))), 10)

    def leave_one_out(self, sample: Sample, lambdas: Vector) -> tuple[Floats, Floats] | None:
        spectrum, weights = self._spectra[sample], sample.weights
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
                eta[:, 0, rows] = sample.y[0, rows] - (spectrum.target[rows] - fitted) / room
            return True

        # A row that the model must pass through leaves the formula with 0 / 0.
        if not all(share_out(fill, len(weights), len(weights) * len(spectrum.squares) * 10)):
            return None
        offset = 0 if sample.offset is None else sample.offset
        return eta, sample.y - (sample.y - offset - sample.best_constant) / (1 - weights)


def _stretch(sample: Sample, u: Matrix) -> Stretch:
    intercepts = np.tile(sample.null_intercepts, (len(u), 1))
    return sample.to_stretch(np.arange(sample.design.feature_count), u[:, None], intercepts)


def _decompose(sample: Sample, lambdas: Vector) -> Spectrum:
    count = sample.design.feature_count
    factors = cast(ConvexPenalty, sample.penalty).ridge_weights(count)
    tall = len(sample.rows) > count or sample.moments.covariance is not None
    kind = TallSpectrum if tall else WideSpectrum
    if lambdas.any():
        return kind(sample, factors, lambdas[-1])
    # Columns of one length make the rank cut blind to units, but would change which of many solutions is smallest.
    if tall and not np.allclose(sample.mean_squares[~sample.constant], 1):
        spectrum = TallSpectrum(sample, sample.mean_squares, 0.0)
        if spectrum.inverses(np.zeros(())).all():
            return spectrum
    return kind(sample, np.ones(count), 0.0)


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
