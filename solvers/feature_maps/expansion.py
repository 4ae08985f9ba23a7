"""Kernels, and models that are sums of a kernel's values at landmarks."""

from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np

from solvers.arrays import Floats, Indices, Matrix, Vector, blocks
from solvers.design.base import Design
from solvers.design.dense import DenseDesign
from solvers.path import Inputs, Stretch
from solvers.runtime import checkpoint

# Further down an exponential goes subnormal, or its products do, and arithmetic on those is slow.
_LEAST_EXPONENT = -150.0
_BLOCK_CELLS = 2**20


@dataclass(frozen=True)
class Kernel:
    gamma: float
    # Of a polynomial kernel; None for rbf.
    degree: int | None = None

    def between(self, first: Matrix, second: Matrix) -> Matrix:
        """Points are rows."""
        values = np.empty((len(first), len(second)))
        if self.degree is None:
            # The differences are all that counts, and they keep their digits near zero.
            middle = np.median(second[:: max(1, len(second) // 15)], axis=0)
            first, second = first - middle, second - middle
            own, other = (self.gamma * np.einsum("ij,ij->i", points, points) for points in (first, second))
        scaled = second.T * (self.gamma * (2 if self.degree is None else 1))
        # Each block stays in cache through its several passes.
        for block in blocks(len(first), max(64, 2**16 // len(second))):
            checkpoint()
            part = np.matmul(first[block], scaled, out=values[block])
            if self.degree is None:
                part -= own[block, None]
                part -= other
                np.exp(np.clip(part, _LEAST_EXPONENT, 0, out=part), out=part)
            else:
                base = part + 1
                part[:] = base
                for _ in range(self.degree - 1):
                    part *= base
        return values


@dataclass(frozen=True)
class Frame:
    """Standardises rows."""

    centre: Vector
    multiple: Vector

    def points(self, design: Design, rows: Indices) -> Matrix:
        columns = design.columns(rows, np.arange(len(self.centre)), self.centre, self.multiple, np.float64)
        if not isinstance(columns, np.ndarray):
            columns = columns.toarray() - (self.centre * self.multiple)[:, None]
        return np.asarray(columns.T)


@dataclass(frozen=True)
class Expansion:
    """Features that are a kernel's values between a row and each landmark."""

    kernel: Kernel
    frame: Frame
    # Standardised.
    landmarks: Matrix

    def runs(self, row_count: int) -> list[slice]:
        return blocks(row_count, max(64, _BLOCK_CELLS // max(self.landmarks.shape)))

    def features(self, design: Design, rows: Indices) -> Matrix:
        return self.kernel.between(self.frame.points(design, rows), self.landmarks)

    def under(self, linear: Stretch) -> "KernelModel":
        return KernelModel(linear.features, linear.coefficients, linear.intercepts, self, linear)


@dataclass(frozen=True)
class KernelModel(Stretch):
    """`linear` is any model of the expansion's features. The inherited fields repeat its own."""

    has_coefficients: ClassVar[bool] = False

    expansion: Expansion
    linear: Stretch

    @property
    def kind(self) -> str:  # type: ignore[override]
        return "kernel" if self.linear.kind == "linear" else f"kernel_{self.linear.kind}"

    def __getitem__(self, models: slice) -> Self:
        return self.expansion.under(self.linear[models])  # type: ignore[return-value]

    def predict(self, inputs: Inputs, rows: Indices) -> Floats:
        parts = []
        for run in self.expansion.runs(len(rows)):
            some = rows[run]
            expanded = Inputs(
                design=DenseDesign(self.expansion.features(inputs.design, some)),
                offset=None if inputs.offset is None else inputs.offset[some],
                tasks=None if inputs.tasks is None else inputs.tasks[some],
            )
            parts.append(self.linear.predict(expanded, np.arange(len(some))))
        return np.concatenate(parts, axis=-1)

    def moved_back(self, origin: Vector, level: float) -> Self:
        frame = replace(self.expansion.frame, centre=self.expansion.frame.centre + origin)
        linear = self.linear.moved_back(np.zeros(len(self.expansion.landmarks)), level)
        return replace(self.expansion, frame=frame).under(linear)  # type: ignore[return-value]
