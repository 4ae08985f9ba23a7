"""Which algorithm serves a request, and what it will need."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from solvers.arrays import Vector
from solvers.methods.losses import LossRow

# The side of the largest Gram or kernel matrix that is worth forming.
_LARGEST_SQUARE = 4000


@dataclass(frozen=True)
class Task:
    """All that is known before any work is done."""

    rows: int
    features: int
    stored: int
    sparse: bool
    outputs: int
    loss: LossRow
    # The penalty's.
    options: Mapping[str, Any]
    lambdas: Vector | None
    path_length: int
    # Validation leaves out each row in turn, and its errors are all that is needed of it.
    leave_one_out: bool

    @property
    def has_small_gram(self) -> bool:
        """One pass gives covariances that serve every lambda and fold."""
        small = self.features < self.rows and self.features <= _LARGEST_SQUARE
        cheap = not self.sparse or self.features**2 <= max(4 * self.stored, 10**5)
        return self.loss.name == "squared" and self.outputs == 1 and small and cheap


@dataclass(frozen=True)
class Route:
    name: str
    # Import path of the `Algorithm`.
    algorithm: str
    # Bytes that one path needs while it runs.
    memory: int
    # The most features that one model is likely to use.
    support: int
    # Multiplications between returns to the interpreter, roughly. Decides whether folds gain from threads.
    work_per_call: float
    uses_covariance: bool = False
    closed_form_leave_one_out: bool = False


def working_set(task: Task, support: int | None = None) -> Route:
    support = support or min(task.features, 2 * task.rows)
    algorithm = "solvers.algorithms.working_set:WorkingSet"
    if task.has_small_gram:
        work = 30 * task.features**2 + task.stored
        return Route("working_set", algorithm, 40 * task.features**2, support, work, uses_covariance=True)
    columns = task.stored * min(1, 3 * support / task.features) * (3 if task.sparse else 1.5)
    square = 3 * min(task.outputs * min(task.features, 3 * support), _LARGEST_SQUARE) ** 2
    vectors = task.outputs * (40 * (task.features + task.rows) + task.outputs * min(task.features, 3 * support))
    return Route("working_set", algorithm, int(8 * (columns + square + vectors)), support, 10 * task.stored)


def spectral(task: Task) -> Route:
    side = min(task.rows, task.features)
    memory = 8 * (10 * side**2 + 2 * 2048 * side + (4 * task.rows * task.path_length if task.leave_one_out else 0))
    return Route(
        "spectral",
        "solvers.algorithms.spectral:Spectral",
        memory,
        task.features,
        side**3 + task.stored,
        uses_covariance=task.has_small_gram,
        closed_form_leave_one_out=task.leave_one_out,
    )


def elastic_net(task: Task) -> Route:
    options = task.options
    bounded = any(options.get(name) is not None for name in ("lower_bounds", "upper_bounds")) or options.get(
        "nonnegative"
    )
    unpenalised = task.lambdas is not None and not task.lambdas.any()
    if options.get("alpha", 0) > 0 and not unpenalised:
        return working_set(task, None if options["alpha"] > 0.05 else task.features)
    side = min(task.rows, task.features)
    # Least squares has no other exact route, so only its memory limits it.
    affordable = side <= _LARGEST_SQUARE or (unpenalised and side <= 3 * _LARGEST_SQUARE)
    too_sparse = task.sparse and not task.has_small_gram and task.rows * task.features > max(50 * task.stored, 10**8)
    if task.loss.name == "squared" and not bounded and affordable and not too_sparse:
        return spectral(task)
    return working_set(task, task.features)
