"""Mini-batch steps of a linear model, which read the rows where they lie."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from solvers.arrays import FrozenMatrix, Indices, Matrix, SmallIndices, Vector
from solvers.compiled import in_place_kernel
from solvers.design.base import Design
from solvers.design.dense import DenseDesign
from solvers.design.sparse import SparseDesign
from solvers.losses.row_slopes import to_slopes
from solvers.training.steps import GRADIENT, POINT, adam_step, plain_step

# What follows the gradient of each batch.
NO_STEP, DECAY_STEP, PROXIMAL_STEP, ADAM_STEP = range(4)
_ROWS_AHEAD, _PREFETCHED_BYTES = 2, 2048


def by_row(design: Design) -> tuple[FrozenMatrix, Indices, SmallIndices, Vector]:
    """A dense matrix, then the three arrays of a sparse one. One or the other is empty."""
    if isinstance(design, DenseDesign):
        return design.x, np.empty(0, np.int64), np.empty(0, np.uint32), np.empty(0)
    assert isinstance(design, SparseDesign)
    rows = design.by_feature.T.tocsr()
    return DenseDesign(np.empty((0, 0))).x, rows.indptr.astype(np.int64), rows.indices.astype(np.uint32), rows.data


def _typed_prefetch(_: Any, address: Any) -> Any:
    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        pointer, whole = ir.IntType(8).as_pointer(), ir.IntType(32)
        signature = ir.FunctionType(ir.VoidType(), [pointer, whole, whole, whole])
        function = builder.module.declare_intrinsic("llvm.prefetch", [pointer], signature)
        builder.call(function, [builder.inttoptr(arguments[0], pointer), whole(0), whole(3), whole(1)])
        return context.get_dummy_value()

    return types.void(types.uintp), generate


_prefetch = intrinsic(_typed_prefetch)


@in_place_kernel
def step_through(
    x: FrozenMatrix,
    starts: Indices,
    columns: SmallIndices,
    values: Vector,
    mean: Vector,
    multiple: Vector,
    kind: int,
    terms: Vector,
    outcomes: Matrix,
    rows: Indices,
    edges: Indices,
    state: Matrix,
    coefficients: Matrix,
    scratch: Matrix,
    step: int,
    rate: float,
    steps_before: int,
) -> None:
    """One step for each run of `rows` between two `edges`.

    `outcomes` has a column for each of `rows`: the outputs' targets, the offset and the weight. `coefficients`
    (outputs × features) and `scratch` (2 × outputs) are room to work in.
    """
    outputs, count = coefficients.shape
    dense, intercepts, eta = len(x) > 0, scratch[0], scratch[1]
    for batch in range(len(edges) - 1):
        for output in range(outputs):
            point, gradient = state[POINT, output * (count + 1) :], state[GRADIENT, output * (count + 1) :]
            own, intercept = coefficients[output], point[count]
            for feature in range(count):
                own[feature] = point[feature] * multiple[feature]
                intercept -= own[feature] * mean[feature]
                gradient[feature] = 0
            intercepts[output], gradient[count] = intercept, 0
        for position in range(edges[batch], edges[batch + 1]):
            row = rows[position]
            if dense:
                # Shuffled rows defeat the processor's own guesses.
                ahead = x.ctypes.data + np.uintp(8 * count * rows[min(position + _ROWS_AHEAD, len(rows) - 1)])
                for byte in range(0, min(8 * count + 63, _PREFETCHED_BYTES), 64):
                    _prefetch(ahead + np.uintp(byte))
                entries, features = x[row], columns
            else:
                entries, features = values[starts[row] : starts[row + 1]], columns[starts[row] : starts[row + 1]]
            for output in range(outputs):
                own, total = coefficients[output], 0.0
                if dense:
                    for at in range(len(entries)):
                        total += own[at] * entries[at]
                else:
                    for at in range(len(entries)):
                        total += own[features[at]] * entries[at]
                eta[output] = total + intercepts[output] + outcomes[outputs, position]
            to_slopes(kind, terms, outcomes, position, eta)
            weight = outcomes[outputs + 1, position] / (edges[batch + 1] - edges[batch])
            for output in range(outputs):
                gradient, slope = state[GRADIENT, output * (count + 1) :], weight * eta[output]
                gradient[count] += slope
                if dense:
                    for at in range(len(entries)):
                        gradient[at] += slope * entries[at]
                else:
                    for at in range(len(entries)):
                        gradient[features[at]] += slope * entries[at]
        for output in range(outputs):
            gradient = state[GRADIENT, output * (count + 1) :]
            pull = gradient[count]
            for feature in range(count):
                gradient[feature] = (gradient[feature] - pull * mean[feature]) * multiple[feature]
        if step == ADAM_STEP:
            adam_step(state, rate, steps_before + batch + 1, 0.0)
        elif step != NO_STEP:
            plain_step(state, rate, step == PROXIMAL_STEP)
