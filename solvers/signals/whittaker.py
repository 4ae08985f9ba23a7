"""A quadratic penalty on a signal: Whittaker's smoother, for differences of any order or any operator."""

from abc import abstractmethod
from math import comb, log, pi
from typing import Any

import numpy as np
from numpy.polynomial.legendre import legvander

from solvers.arrays import EPSILON, Indices, Matrix, Vector
from solvers.caching import cached_property
from solvers.quadratic.minimiser import Effort
from solvers.runtime import checkpoint
from solvers.selection.smoothness import l_curve, log_evidence, noise_variance
from solvers.signals import banded
from solvers.signals.smoother import Proof, Signal, Smoothed, Smoother

# Past this ratio of the penalty's largest curvature to the loss's, rounding the solution spoils its objective.
_STIFFEST = 1e20


class Whittaker(Smoother):
    """For a `Tikhonov` penalty. A stands for V + lambda ΓᵀΓ, at the lambda that was last solved."""

    noise_order = 2

    def __init__(
        self, signal: Signal, penalty: Any, noise_sd: float | None, effort: Effort, select: str, posterior: bool
    ) -> None:
        super().__init__(signal, penalty, noise_sd, effort)
        self._select, self._posterior = select, posterior
        self._operator: Matrix | None = penalty.operator
        self._level = signal.mean if self._operator is None and penalty.order else 0.0
        self._target = np.where(signal.weights > 0, signal.y - self._level, 0)

    @abstractmethod
    def _solve(self, strength: float, values: Vector) -> Vector:
        """Writes the solution for `_target`, and returns the diagonal of A⁻¹."""

    @abstractmethod
    def _energy(self, vector: Vector) -> float:
        """vectorᵀ A⁻¹ vector."""

    @abstractmethod
    def _log_determinant(self) -> float: ...

    def grid(self, length: int) -> Vector:
        """From where even the slowest wave is damped, to where not even the fastest is."""
        if self._operator is None:
            order = self.penalty.order
            largest, smallest = 4.0**order, (pi / len(self._target)) ** (2 * order)
        else:
            squares = self._spectrum[0] if len(self._spectrum[0]) else np.ones(1)
            largest, smallest = squares[0], squares[-1]
        return np.geomspace(min(100 / smallest, _STIFFEST / largest), 0.01 / largest, length) / len(self.signal.kept)

    def solve(self, lambdas: Vector) -> Smoothed:
        signal, values = self.signal, np.empty((len(lambdas), len(self._target)))
        sizes, extras = np.empty(len(lambdas)), np.zeros(len(lambdas))
        for index, strength in enumerate(lambdas.tolist()):
            checkpoint()
            sizes[index] = self._solve(strength, values[index]) @ signal.weights
            if self._select == "l_curve" and strength:
                extras[index] = -2 * self._energy(signal.weights * (self._target - values[index]) / strength)
            elif self._select == "evidence":
                extras[index] = self._log_volume(strength)
        self.effort.steps += len(lambdas)
        if not lambdas[-1] and not signal.complete:
            signal.bridge(values[-1:])
        roughness = np.square(self.penalty.apply(values)).sum(axis=1)
        values += self._level
        return Smoothed(values, {"size": sizes, "roughness": roughness, self._select: extras})

    def criterion(self, name: str, lambdas: Vector, figures: dict[str, Vector]) -> Vector:
        if name == "l_curve":
            return l_curve(lambdas, figures["loss"], figures["roughness"], figures[name])
        if name == "evidence":
            return -self._log_evidence(figures["loss"] + lambdas * figures["roughness"], figures[name])
        return super().criterion(name, lambdas, figures)

    def prove(self, solved: Smoothed, strength: float, allowed_gap: float) -> Proof:
        """The objective is quadratic, so its excess is exactly what a Newton step would gain."""
        signal, values = self.signal, solved.values[0]
        variances = self._solve(strength, np.empty(len(values)))
        rough = self.penalty.apply(values - self._level)
        gap = self._energy(signal.weights * (values - signal.y) + strength * self._apply_transposed(rough))
        roughness, details = float(rough @ rough), {}
        if self._posterior:
            objective = signal.losses(solved.values) + strength * roughness
            variance = self._given_variance or noise_variance(objective, len(signal.kept), self._prior[0])[0]
            evidence = float(self._log_evidence(objective, np.array([self._log_volume(strength)]))[0])
            details = {
                "coefficient_sd": np.sqrt(variance / len(signal.kept) * variances).tolist(),
                "noise_sd": float(np.sqrt(variance)),
                "log_evidence": evidence if np.isfinite(evidence) else None,
            }
        return Proof(values, roughness, gap, details)

    def _apply_transposed(self, rough: Vector) -> Vector:
        if self._operator is not None:
            return np.asarray(rough @ self._operator)
        return np.asarray((-1) ** self.penalty.order * np.diff(np.pad(rough, self.penalty.order), self.penalty.order))

    @cached_property
    def _spectrum(self) -> tuple[Vector, Matrix]:
        """The eigenvalues of ΓᵀΓ that are not zero, and a basis for the rest."""
        assert self._operator is not None
        rows, count = self._operator.shape
        _, values, directions = np.linalg.svd(self._operator, full_matrices=rows < count)
        rank = np.count_nonzero(values > EPSILON * max(rows, count) * values[0])
        return values[:rank] ** 2, directions[rank:].T

    @cached_property
    def _prior(self) -> tuple[int, float]:
        """How many directions are unpenalised, and the part of the log volume that lambda does not change."""
        count, order = len(self._target), self.penalty.order
        if self._operator is None:
            flat = np.linalg.qr(legvander(np.linspace(-1, 1, count), order)[:, :order])[0]
            own = sum(log(comb(count + lag, 2 * lag + 1)) - log(comb(2 * lag, lag)) for lag in range(order))
        else:
            own, flat = float(np.log(self._spectrum[0]).sum()), self._spectrum[1]
        seen = np.linalg.eigvalsh((flat.T * self.signal.weights) @ flat)
        return flat.shape[1], own + float(np.log(seen[seen > EPSILON / count]).sum())

    def _log_volume(self, strength: float) -> float:
        flat_count, fixed = self._prior
        rank = len(self._target) - flat_count
        return self._log_determinant() - rank * log(strength) - fixed if strength else np.inf

    @property
    def _given_variance(self) -> Any:
        return self.given_noise_sd and self.given_noise_sd**2

    def _log_evidence(self, objective: Vector, log_volume: Vector) -> Vector:
        weights = self.signal.at_kept(self.signal.weights)
        return log_evidence(objective, log_volume, weights, self._prior[0], self._given_variance)


class Banded(Whittaker):
    _factor: Matrix

    @cached_property
    def _bands(self) -> tuple[Matrix, Indices]:
        count, order = len(self._target), self.penalty.order
        if self._operator is None:
            stencil = [(-1.0) ** (order - lag) * comb(order, lag) for lag in range(order + 1)]
            return np.array([stencil]), np.arange(count - order)
        used = self._operator != 0
        firsts, ends = used.argmax(axis=1), count - used[:, ::-1].argmax(axis=1)
        width = int((ends - firsts).max(where=used.any(axis=1), initial=1))
        rows = np.argsort(firsts)
        starts = np.minimum(firsts[rows], count - width)
        return self._operator[rows[:, None], starts[:, None] + np.arange(width)], starts

    def _solve(self, strength: float, values: Vector) -> Vector:
        bands, starts = self._bands
        self._factor, variances = np.zeros((len(values), bands.shape[1])), np.empty(len(values))
        self._factor[:, 0], values[:] = self.signal.weights, self._target
        banded.rotate_in(bands, starts, strength, self._factor, values)
        banded.substitute(self._factor, values, variances)
        return variances

    def _energy(self, vector: Vector) -> float:
        return banded.energy(self._factor, vector)

    def _log_determinant(self) -> float:
        pivots = self._factor[:, 0]
        return float(np.log(pivots[pivots > 0]).sum())


class Diagonalised(Whittaker):
    """For an operator with wide rows: one basis makes both V and ΓᵀΓ diagonal, and serves every lambda."""

    _inverse: Vector

    @cached_property
    def _basis(self) -> tuple[Matrix, Vector, Vector, float]:
        """The basis, the two diagonals, and the log of the volume that the basis takes out."""
        assert self._operator is not None
        count = len(self._target)
        unit = float(np.linalg.norm(self._operator)) or 1.0
        stack = np.vstack([np.diag(np.sqrt(self.signal.weights)), self._operator / unit])
        left, values, right = np.linalg.svd(stack, full_matrices=False)
        seen = values > EPSILON * len(stack) * values[0]
        checkpoint()
        _, sines, turn = np.linalg.svd(left[count:, seen], full_matrices=len(self._operator) < count)
        sines = np.pad(np.where(sines > EPSILON * len(stack), sines, 0), (0, len(turn) - len(sines)))
        fitted = np.square(left[:count, seen] @ turn.T).sum(axis=0)
        fitted[fitted < (EPSILON * len(stack)) ** 2] = 0
        basis = (right[seen].T / values[seen]) @ turn.T
        return basis, fitted, (unit * sines) ** 2, 2 * float(np.log(values[seen]).sum())

    @cached_property
    def _squares(self) -> Matrix:
        return np.square(self._basis[0])

    @cached_property
    def _projected(self) -> Vector:
        return np.asarray((self.signal.weights * self._target) @ self._basis[0])

    def _solve(self, strength: float, values: Vector) -> Vector:
        basis, fitted, charged, _ = self._basis
        diagonal = fitted + strength * charged
        self._inverse = np.divide(1, diagonal, out=np.zeros(len(diagonal)), where=diagonal > 0)
        values[:] = basis @ (self._projected * self._inverse * (fitted > 0))
        return np.asarray(self._squares @ self._inverse)

    def _energy(self, vector: Vector) -> float:
        return float(np.square(vector @ self._basis[0]) @ self._inverse)

    def _log_determinant(self) -> float:
        return self._basis[3] - float(np.log(self._inverse[self._inverse > 0]).sum())
