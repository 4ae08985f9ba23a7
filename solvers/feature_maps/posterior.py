"""The Bayesian reading of a quadratic penalty under the squared loss: a Gaussian prior, and Gaussian noise."""

from dataclasses import dataclass
from typing import cast

import numpy as np

from solvers.algorithms.spectral import Spectral
from solvers.algorithms.spectrum import Spectrum, TallSpectrum
from solvers.arrays import Vector
from solvers.feature_maps.base import OnFeatureMap
from solvers.feature_maps.operator import Rotation
from solvers.fit import Fit
from solvers.penalties.base import ConvexPenalty
from solvers.selection.smoothness import noise_variance


@dataclass(frozen=True)
class Posterior:
    # Each is None where the data and the prior leave it undefined.
    noise_sd: float | None = None
    log_evidence: float | None = None
    coefficient_sd: Vector | None = None


def posterior_of(fit: Fit) -> Posterior:
    """For a fit in closed form, on its own features or on a feature map."""
    algorithm, sample, feature_map = fit.algorithm, fit.sample, None
    if isinstance(algorithm, OnFeatureMap):
        feature_map = algorithm.map_of(sample)
        algorithm, sample = algorithm.inner, feature_map.mapped
    decomposed = cast(Spectral, algorithm).decomposed[sample]
    strength, objective, rows = float(fit.lambdas[fit.chosen]), fit.solution.objective, len(sample.rows)
    flat_count = decomposed.flat_count() if strength else round(fit.degrees_of_freedom or 0)
    if flat_count >= rows:
        return Posterior()
    variance = float(noise_variance(np.array(objective), rows, flat_count))
    evidence = float(decomposed.log_evidence(np.array([strength]), np.array([objective]))[0]) if strength else None
    count = sample.design.feature_count
    prior = strength * cast(ConvexPenalty, sample.penalty).ridge_weights(count)
    proper = flat_count - sample.problem.fit_intercept == np.count_nonzero(prior == 0)
    if not (proper and fit.model.has_coefficients):
        return Posterior(variance**0.5, evidence)
    # The data says nothing of a constant feature, so its posterior is its prior.
    unseen = np.divide(1, prior, out=np.zeros(count), where=sample.constant)
    if isinstance(feature_map, Rotation):
        variances = _rotated_variances(decomposed.spectrum, strength, feature_map) + unseen @ feature_map.basis**2
    else:
        variances = decomposed.spectrum.variances(strength) + unseen
    return Posterior(variance**0.5, evidence, np.sqrt(variance / rows) * np.sqrt(variances) / fit.sample.scale)


def _rotated_variances(spectrum: Spectrum, strength: float, rotation: Rotation) -> Vector:
    tall = spectrum if isinstance(spectrum, TallSpectrum) else TallSpectrum(spectrum.scaled, strength, complete=True)
    return np.asarray(np.square(tall.covariance_root(strength) @ rotation.basis).sum(axis=0))
