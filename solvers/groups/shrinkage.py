"""The proximal operator of l1 · ‖u‖₁ + Σ c_g ‖u_g‖₂."""

import numpy as np

from solvers.arrays import Indices, Vector
from solvers.compiled import in_place_kernel

# A pull this close to its threshold is rounding, and moves nothing off zero.
_MARGIN = 1 + 1e-13
_PASSES = 100


@in_place_kernel
def shrink(
    order: Indices, block_starts: Indices, block_groups: Indices, members: Indices, starts: Indices, weights: Vector,
    l1: float, strength: float, first: int, end: int, slack: float, metric: Vector, old: Vector, pull: Vector,
    duals: Vector, new: Vector,
) -> None:  # fmt: skip
    """On blocks `first` to `end`, sets `new` to the minimiser of ½ Σ metric · u² − pull · u + strength · R(u).

    Each member of a group has an entry of `duals`: the part of its pull that the group absorbs. Groups that overlap
    take turns at absorbing, from the `duals` given, until a pass changes little beside `slack` and the
    distance from `old`. The L1 term's part is taken out of `pull`.
    """
    for block in range(first, end):
        shared, scale = block_groups[block + 1] - block_groups[block] > 1, 0.0
        for slot in range(block_starts[block], block_starts[block + 1]):
            j = order[slot]
            if abs(pull[j]) > _MARGIN * strength * l1 and metric[j] > 0:
                pull[j] -= strength * l1 if pull[j] > 0 else -strength * l1
                new[j] = pull[j] / metric[j]
                scale += new[j] * pull[j]
            else:
                pull[j] = new[j] = 0.0
        for entry in range(starts[block_groups[block]], starts[block_groups[block + 1]]):
            if not shared:
                duals[entry] = 0.0
            elif pull[members[entry]] != 0:
                new[members[entry]] -= duals[entry] / metric[members[entry]]
        change = 0.0
        for _ in range(_PASSES):
            change = 0.0
            for group in range(block_groups[block], block_groups[block + 1]):
                bound, squares, stiffest = strength * weights[group], 0.0, 0.0
                for entry in range(starts[group], starts[group + 1]):
                    j = members[entry]
                    if pull[j] != 0:
                        duals[entry] += metric[j] * new[j]
                        squares += duals[entry] * duals[entry]
                        stiffest = max(stiffest, metric[j])
                # The group's norm solves Σ (dual / (metric · norm + bound))² = 1. Newton's steps reach it from below.
                norm = (np.sqrt(squares) - bound) / stiffest if np.sqrt(squares) > _MARGIN * bound else 0.0
                for _ in range(50 if norm > 0 and bound > 0 else 0):
                    total = fall = 0.0
                    for entry in range(starts[group], starts[group + 1]):
                        j = members[entry]
                        if pull[j] != 0:
                            inverse = 1 / (metric[j] * norm + bound)
                            term = duals[entry] * inverse * duals[entry] * inverse
                            total += term
                            fall += term * inverse * metric[j]
                    step = total * (np.sqrt(total) - 1) / fall
                    norm += max(step, 0.0)
                    if step <= 1e-8 * norm:
                        break
                for entry in range(starts[group], starts[group + 1]):
                    j = members[entry]
                    if pull[j] != 0:
                        value = duals[entry] * norm / (metric[j] * norm + bound) if norm > 0 else 0.0
                        change += metric[j] * (value - new[j]) * (value - new[j])
                        duals[entry] -= metric[j] * value
                        new[j] = value
            if not shared:
                break
            distance = 0.0
            for slot in range(block_starts[block], block_starts[block + 1]):
                j = order[slot]
                distance += metric[j] * (new[j] - old[j]) * (new[j] - old[j])
            if change <= 1e-5 * (distance + slack) + 1e-31 * scale:
                break
        # A group that is on its way to zero only ever gets near it.
        for group in range(block_groups[block], block_groups[block + 1] if shared else 0):
            squares = 0.0
            for entry in range(starts[group], starts[group + 1]):
                squares += metric[members[entry]] * new[members[entry]] * new[members[entry]]
            if squares <= 100 * change + 1e-28 * scale:
                for entry in range(starts[group], starts[group + 1]):
                    new[members[entry]] = 0.0
