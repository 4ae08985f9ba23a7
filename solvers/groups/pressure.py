"""The smallest lambda at which l1 · ‖u‖₁ + Σ c_g ‖u_g‖₂ holds each coefficient at zero. The largest is the dual norm.

A group's load is the lambda at which it can absorb its share of the gradient. Where groups overlap, any way of sharing
gives an upper bound, and that is all that screening and the duality gap need.
"""

import numpy as np

from solvers.arrays import Floats, Indices, Matrix, Vector
from solvers.compiled import in_place_kernel
from solvers.groups.layout import Groups
from solvers.runtime import checkpoint

_BALANCING_ROUNDS = 200


def pressures(groups: Groups, l1: float, gradients: Matrix) -> Floats:
    """For each model's flattened gradient."""
    sizes, found = np.abs(gradients, dtype=np.float64), np.empty(gradients.shape)
    loads, whole = np.empty(len(groups.weights)), np.ones(len(groups.members))
    for model, target in zip(sizes, found, strict=True):
        _find_loads(groups.members, groups.starts, groups.weights, l1, model, whole, loads)
        if groups.overlap:
            checkpoint()
            _peel(groups.members, groups.starts, groups.weights, l1, model, loads.max() / 16, loads, target)
        else:
            target[groups.members] = np.repeat(loads, groups.sizes)
    return found


def dual_norm(groups: Groups, l1: float, gradient: Vector, peeled: Vector) -> float:
    """Tightens the bound of `pressures` by sharing among the groups that peeling left to the last."""
    floor = least = float(peeled.max())
    while 0 < least <= floor:
        floor *= 0.7
        core = np.flatnonzero(peeled > floor)
        least = min(least, max(floor, _balance(groups.restrict(core), l1, np.abs(gradient[core]))))
    return least


def _balance(groups: Groups, l1: float, sizes: Vector) -> float:
    """Shares move from the groups that bear more to those that bear less. The lightest heaviest load is returned."""
    claims, loads, least = groups.weights + 1e-100, np.empty(len(groups.weights)), np.inf
    stalled = 0
    for _ in range(_BALANCING_ROUNDS if groups.overlap else 1):
        checkpoint()
        shares = np.repeat(claims, groups.sizes)
        shares /= np.bincount(groups.members, shares)[groups.members]
        _find_loads(groups.members, groups.starts, groups.weights, l1, sizes, shares, loads)
        stalled = 0 if loads.max() < (1 - 1e-5) * least else stalled + 1
        least = min(least, float(loads.max()))
        if stalled == 10:
            break
        claims = np.minimum(claims * (loads.max() / np.maximum(loads, 1e-3 * least + 1e-300)), 1e200)
    return least


@in_place_kernel
def _find_loads(
    members: Indices, starts: Indices, weights: Vector, l1: float, sizes: Vector, shares: Vector, loads: Vector
) -> None:
    """Each solves ‖share · (size − l1 · load)₊‖ = weight · load. Newton's steps reach it from below."""
    for group in range(len(weights)):
        load = 0.0
        for _ in range(100):
            squares = fall = 0.0
            for entry in range(starts[group], starts[group + 1]):
                excess = shares[entry] * max(sizes[members[entry]] - l1 * load, 0.0)
                squares += excess * excess
                fall += shares[entry] * excess
            if squares == 0 or l1 + weights[group] == 0:
                break
            norm = np.sqrt(squares)
            step = (norm - weights[group] * load) / (weights[group] + l1 * fall / norm)
            load += step
            if l1 == 0 or step <= 1e-15 * load:
                break
        loads[group] = load


@in_place_kernel
def _peel(
    members: Indices, starts: Indices, weights: Vector, l1: float, sizes: Vector, level: float, loads: Vector,
    levels: Vector,
) -> None:  # fmt: skip
    """As the level rises, a group that can absorb all that is left of its members does so, which lightens the others.

    Sets each coefficient's level. `loads` are those of the whole groups; both they and `sizes` are used up.
    """
    for j in range(len(levels)):
        levels[j] = -1.0
    left = len(weights)
    while left:
        before = left
        for group in range(len(weights)):
            if loads[group] < 0:
                continue
            squares = 0.0
            for entry in range(starts[group], starts[group + 1] if loads[group] > level else 0):
                excess = max(sizes[members[entry]] - l1 * level, 0.0)
                squares += excess * excess
            if not np.sqrt(squares) > weights[group] * level:
                for entry in range(starts[group], starts[group + 1]):
                    if levels[members[entry]] < 0:
                        levels[members[entry]], sizes[members[entry]] = level, 0.0
                loads[group], left = -1.0, left - 1
        if 100 * left >= 99 * before:
            level = 1.08 * level + 1e-300
