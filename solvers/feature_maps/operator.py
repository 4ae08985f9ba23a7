"""Tikhonov's penalty as ridge.

With Γ = USVᵀ and z = Vᵀu, ‖Γu‖² = Σ sⱼ² zⱼ²: ridge with penalty factors, in which Γ's null space is unpenalised.
V is orthogonal, so the change of variables costs no digits.
"""

from threading import Lock
from typing import cast

import numpy as np
from scipy.fft import dct

from solvers.algorithms.base import Algorithm
from solvers.arrays import EPSILON, Mask, Matrix, Vector, blocks
from solvers.feature_maps.base import FeatureMap, OnLinearMap, mapped_sample, on_all_rows
from solvers.path import Stretch
from solvers.penalties.elastic_net import elastic_net
from solvers.penalties.tikhonov import Tikhonov
from solvers.quadratic.minimiser import Effort
from solvers.runtime import blas_threads, checkpoint
from solvers.sample import Sample

_ROUNDING = 64 * EPSILON


class Rotation(FeatureMap):
    def __init__(self, sample: Sample, basis: Matrix, values: Vector, with_covariance: bool) -> None:
        """`basis` is Vᵀ, and `values` its singular values, largest first."""
        count, rank = sample.design.feature_count, np.count_nonzero(values)
        features = np.empty((len(sample.rows), len(basis)))
        for rows in blocks(len(sample.rows), max(64, 2**20 // count)):
            checkpoint()
            np.matmul(sample.dense_columns(np.arange(count), rows).T, basis.T, out=features[rows])
        # What the data cannot see must be exactly zero: unpenalised, its rounding would be fitted like any feature.
        size = np.sqrt(sample.mean_squares.sum() + np.square(sample.moments.mean * sample.multiple).sum())
        noise = np.full(len(basis), _ROUNDING * size)
        self.basis = basis
        if rank < len(basis):
            noise[rank:] *= min(values[0] / values[rank - 1], 1e6) if rank else 1
            flat = features[:, rank:] * np.sqrt(sample.weights)[:, None]
            turn = np.linalg.svd(flat, full_matrices=len(flat) < flat.shape[1])[2]
            features[:, rank:], self.basis = features[:, rank:] @ turn.T, np.vstack([basis[:rank], turn @ basis[rank:]])
        features *= np.sqrt(np.einsum("i,ij,ij->j", sample.weights, features, features)) > noise
        self.factors = values**2
        penalty = elastic_net(len(basis), 0.0, self.factors)
        # Unpenalised features are projected out of the rows, not the covariances.
        self.mapped = mapped_sample(
            sample, on_all_rows(sample, features), penalty, with_covariance and rank == len(basis)
        )

    def outward(self, sample: Sample, stretch: Stretch) -> Stretch:
        u = stretch.spread(len(self.basis)) @ self.basis
        return sample.to_stretch(np.arange(u.shape[-1]), u, stretch.intercepts)

    def inward(self, sample: Sample, stretch: Stretch) -> Stretch:
        u, intercepts = sample.standardised(stretch)
        return Stretch(np.arange(len(self.basis)), u @ self.basis.T * ~self.mapped.constant, intercepts)


class OnOperator(OnLinearMap):
    def __init__(self, inner: Algorithm, with_covariance: bool) -> None:
        super().__init__(inner, with_covariance)
        self._decompositions: dict[bytes, tuple[Matrix, Vector]] = {}
        self._lock = Lock()

    def grid(self, sample: Sample, length: int, effort: Effort) -> Vector:
        """An ill-posed design has directions that it barely sees, and they must not drag the grid down to rounding."""
        rotation = cast(Rotation, self.map_of(sample))
        grid = self.inner.grid(rotation.mapped, length, effort)
        floor = 1e-11 * sample.mean_squares.mean() / (rotation.factors[0] or 1)
        return np.geomspace(grid[0], floor, length) if grid[-1] < floor < grid[0] else grid

    def _learn(self, sample: Sample) -> Rotation:
        # A constant feature has no scale, so standardising holds its u at zero.
        moving = ~sample.constant | (not sample.problem.standardize) | sample.constant.all()
        with self._lock:
            if (decomposition := self._decompositions.get(moving.tobytes())) is None:
                decomposition = _decompose(cast(Tikhonov, sample.penalty), moving)
                if moving.all() or not self._decompositions:
                    self._decompositions[moving.tobytes()] = decomposition
        return Rotation(sample, *decomposition, self._with_covariance)


def _decompose(penalty: Tikhonov, moving: Mask) -> tuple[Matrix, Vector]:
    checkpoint()
    if penalty.operator is None and penalty.order == 1 and moving.all():
        # First differences have the cosine transform's vectors.
        frequencies = np.arange(len(moving))[::-1]
        cosines = dct(np.eye(len(moving)), axis=0, norm="ortho")
        return cosines[frequencies], 2 * np.sin(np.pi / 2 * frequencies / len(moving))
    transposed = penalty.apply(np.eye(len(moving))[moving])
    count = len(transposed)
    with blas_threads(10 * count**3):
        vectors, values, _ = np.linalg.svd(transposed, full_matrices=count > transposed.shape[1])
    basis = np.zeros((count, len(moving)))
    basis[:, moving] = vectors.T
    return basis, np.pad(values * (values > _ROUNDING * values[0]), (0, count - len(values)))
