"""A working set of features as one matrix, in coordinates that suit Newton steps."""

import numpy as np
from scipy import sparse

from solvers.arrays import EPSILON, Indices, Matrix, Vector
from solvers.penalties.elastic_net import ElasticNet
from solvers.quadratic.free_set import L1, L2, LOWER, UPPER
from solvers.sample import Sample

# Sparse columns with no more cells than this are quicker as an array.
_SMALL = 2**18
_LARGEST_ROTATION = 4000


class WorkingColumns:
    """`x` is rows × coordinates, the last of them the intercept, and `terms` is their penalty.

    The `penalty` that is given is on every feature. Those that are not listed stay at zero.
    """

    def __init__(self, sample: Sample, features: Indices, penalty: ElasticNet) -> None:
        self._sample, self._features = sample, features
        self.target: Vector = sample.y[0] if sample.offset is None else sample.y[0] - sample.offset
        squares = sample.mean_squares[features]
        # Powers of two change no digit, so a coefficient that is on its bound stays there.
        self._lengths = lengths = np.exp2(np.round(np.log2(np.where(squares > 0, squares, 1)) / 2))
        columns, self._means = sample.columns(features)
        if sparse.issparse(columns) and len(features) * len(sample.rows) <= _SMALL:
            columns, self._means = columns.toarray() - self._means[:, None], np.zeros(len(features))
        l1, l2, (lower, upper) = penalty.l1[features], penalty.l2[features], penalty.bounds(features)
        with np.errstate(over="ignore"):
            terms = np.array([l1 / lengths, l2 / lengths**2, lower * lengths, upper * lengths])
        self._rotated, self._basis, self._inverse = np.zeros(len(features), bool), np.empty((0, 0)), np.empty((0, 0))
        ones = np.full((len(sample.rows), 1), float(sample.problem.fit_intercept))
        if sparse.issparse(columns):
            self.x = sparse.hstack([columns.T @ sparse.diags_array(1 / lengths), sparse.csr_array(ones)], format="csr")
        else:
            columns /= lengths[:, None]
            columns, terms = self._rotate(columns, terms)
            self.x = np.empty((len(ones), len(columns) + 1))
            self.x[:, :-1], self.x[:, -1:] = columns.T, ones
        self.terms = np.column_stack([terms, np.array([0, 0, -np.inf, np.inf])])

    def coordinates(self, u: Vector, intercept: float) -> Vector:
        u = u[self._features]
        scaled, level = u * self._lengths, [intercept - u @ self._means]
        if self._basis.shape[0]:
            return np.concatenate([scaled[~self._rotated], self._inverse @ scaled[self._rotated], level])
        return np.concatenate([scaled, level])

    def model(self, coordinates: Vector) -> tuple[Vector, float]:
        """Undoes `coordinates`."""
        scaled = coordinates[:-1]
        if self._basis.shape[0]:
            scaled, plain = np.empty(len(self._features)), np.count_nonzero(~self._rotated)
            scaled[~self._rotated], scaled[self._rotated] = coordinates[:plain], self._basis @ coordinates[plain:-1]
        u = np.zeros(self._sample.design.feature_count)
        u[self._features] = listed = scaled / self._lengths
        return u, float(coordinates[-1] + listed @ self._means)

    def _rotate(self, columns: Matrix, terms: Matrix) -> tuple[Matrix, Matrix]:
        """Replaces features that have no kink or bound by orthogonal ones, no more of them than there are rows.

        Unpenalised features then converge however collinear they are, and to the smallest of the equivalent models.
        """
        plain = (terms[L1] == 0) & (terms[LOWER] == -np.inf) & (terms[UPPER] == np.inf)
        ridged, roots = plain & (terms[L2] > 0), np.sqrt(self._sample.weights)
        shrunk = np.count_nonzero(ridged) > len(roots)
        chosen = ridged if shrunk else plain & ~ridged
        if not 1 < min(int(chosen.sum()), len(roots)) <= _LARGEST_ROTATION:
            return columns, terms
        scale = terms[L2, chosen] ** -0.5 if shrunk else np.ones(np.count_nonzero(chosen))
        weighted = columns[chosen] * scale[:, None] * roots
        if shrunk:
            squares, right = np.linalg.eigh(weighted.T @ weighted)
            kept = squares > 1e-14 * squares[-1]
            values = np.sqrt(squares[kept])
            left = weighted @ (right[:, kept] / values)
        else:
            left, values, _ = np.linalg.svd(np.asarray(np.linalg.qr(weighted.T, mode="r")).T, full_matrices=False)
            kept = values > EPSILON * max(*weighted.shape, 64) * values[0]
            left, values = left[:, kept], values[kept]
        self._rotated, self._basis, self._inverse = chosen, left / values * scale[:, None], (left * values).T / scale
        if not shrunk and len(values) < len(left):
            # Smallest on the standardised scale, which differs from that of the columns here.
            span = np.linalg.qr(left * self._lengths[chosen, None])[0]
            self._basis = self._lengths[chosen, None] * (span @ (span.T @ (self._basis / self._lengths[chosen, None])))
        added = np.array([0 * values, shrunk / values**2, values - np.inf, values + np.inf])
        return np.vstack([columns[~chosen], self._basis.T @ columns[chosen]]), np.hstack([terms[:, ~chosen], added])
