"""Least squares on the stack of √V and √lambda · Γ, for a banded Γ, in linear time.

The normal equations would square a condition number that grows as the smoothing width to the power of the order, so
Γ's rows are rotated in one at a time (Gentleman's rotations, which need no square roots). That gives
V + lambda ΓᵀΓ = UᵀDU. A row of the factor holds D's entry, then U's to the right of its unit diagonal.
"""

import numpy as np

from solvers.arrays import Indices, Matrix, Vector
from solvers.compiled import in_place_kernel, kernel


@kernel
def rotate_in(bands: Matrix, starts: Indices, strength: float, factor: Matrix, right: Vector) -> None:
    """Rows of Γ begin at `starts`, which never fall. One row of `bands` may serve them all."""
    width = bands.shape[1]
    row = np.empty(width)
    for index in range(len(starts)):
        for lag in range(width):
            row[lag] = bands[min(index, len(bands) - 1), lag]
        weight, residual = strength, 0.0
        for lag in range(width):
            point, entry = starts[index] + lag, row[lag]
            added = weight * entry * entry
            if added == 0:
                continue
            inverse = 1 / (factor[point, 0] + added)
            cosine, sine = factor[point, 0] * inverse, weight * entry * inverse
            factor[point, 0] += added
            weight *= cosine
            for later in range(1, width - lag):
                old, new = factor[point, later], row[lag + later]
                factor[point, later], row[lag + later] = cosine * old + sine * new, new - entry * old
            right[point], residual = cosine * right[point] + sine * residual, residual - entry * right[point]


@kernel
def substitute(factor: Matrix, values: Vector, variances: Vector) -> None:
    """Replaces `values` by U⁻¹ times it, and finds the diagonal of (UᵀDU)⁻¹.

    `root` is a triangular square root of the inverse's block for the points that follow. Carrying the block itself
    would lose twice the digits.
    """
    count, reach = len(values), factor.shape[1] - 1
    root, newest = np.zeros((reach + 1, reach + 1)), np.empty(reach + 1)
    for point in range(count - 1, -1, -1):
        for column in range(reach):
            newest[column] = 0.0
        for lag in range(min(reach, count - 1 - point)):
            values[point] -= factor[point, lag + 1] * values[point + lag + 1]
            for column in range(lag + 1):
                newest[column] -= factor[point, lag + 1] * root[lag, column]
        square = 1 / factor[point, 0] if factor[point, 0] > 0 else 0.0
        length = np.sqrt(square)
        for lag in range(reach - 1, 0, -1):
            for column in range(lag):
                root[lag, column] = root[lag - 1, column]
            root[lag, lag] = 0.0
        for column in range(reach - 1, -1, -1):
            square += newest[column] ** 2
            merged = np.sqrt(square)
            if merged > 0:
                cosine, sine = newest[column] / merged, length / merged
                for lag in range(column + 1, reach):
                    left, right = root[lag, column], root[lag, column + 1]
                    root[lag, column], root[lag, column + 1] = (
                        cosine * left + sine * right,
                        cosine * right - sine * left,
                    )
            length = merged
        root[0, 0], variances[point] = length, square


@in_place_kernel
def energy(factor: Matrix, vector: Vector) -> float:
    """vectorᵀ (UᵀDU)⁻¹ vector. Overwrites `vector`."""
    total = 0.0
    for point in range(len(vector)):
        for lag in range(1, min(factor.shape[1], len(vector) - point)):
            vector[point + lag] -= factor[point, lag] * vector[point]
        if factor[point, 0] > 0:
            total += vector[point] ** 2 / factor[point, 0]
    return total
