"""The rows of the method table."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from solvers.arrays import Indices, Vector

# The side of the largest Gram or kernel matrix that is worth forming.
LARGEST_SQUARE = 4000


@dataclass(frozen=True)
class LossRow:
    name: str
    formula: str
    # Import path of the class, which takes the options.
    build: str
    # For a numeric target and for classes; empty where it takes no such target. The first is the default.
    metrics: tuple[str, ...] = ()
    class_metrics: tuple[str, ...] = ()
    # Each with its default; None where there is none, or the data decides.
    options: Mapping[str, Any] = field(default_factory=dict)
    # The rules for `select` that it has besides `min` and `one_se`.
    criteria: tuple[str, ...] = ()
    # From the linear predictor to the prediction: identity, log, logit or softmax.
    link: str = "identity"
    # It is differentiable and convex, so every convex penalty can take it.
    smooth: bool = True
    couples_outputs: bool = False
    # In place of the method's own route.
    route: Callable[["Task", "Method"], "Route"] | None = None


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
    seed: int
    # Where each row belongs to one task, and `outputs` counts the tasks: how many rows each has.
    task_rows: Indices | None = None

    @property
    def has_small_gram(self) -> bool:
        """One pass gives covariances that serve every lambda and fold."""
        small = self.features < self.rows and self.features <= LARGEST_SQUARE
        cheap = not self.sparse or self.features**2 <= max(4 * self.stored, 10**5)
        return self.loss.name == "squared" and self.outputs == 1 and small and cheap


@dataclass(frozen=True)
class Route:
    name: str
    # Import path of the `Algorithm`, which is built from `inner`'s algorithm, if any, and `arguments`.
    algorithm: str
    # Bytes that one path needs while it runs.
    memory: int
    # The most features that one model is likely to use.
    support: int
    # Multiplications between returns to the interpreter, roughly. Decides whether folds gain from threads.
    work_per_call: float
    uses_covariance: bool = False
    closed_form_leave_one_out: bool = False
    # How many fits each model of a path takes, restarts included.
    fits_per_model: int = 1
    arguments: Mapping[str, Any] = field(default_factory=dict)
    inner: "Route | None" = None
    # The defaults. An algorithm that is only of first order may have a looser tolerance.
    tolerance: float = 1e-8
    max_iterations: int = 10_000


@dataclass(frozen=True)
class Method:
    name: str
    formula: str
    prior: str
    # Import path of a function from the number of features and the options to the `Penalty`.
    build: str
    route: Callable[[Task], Route]
    losses: tuple[str, ...]
    # The request's fields that it takes, each with its default or None.
    options: Mapping[str, Any] = field(default_factory=dict)
    # Passed on like options, but not the caller's to set.
    fixed: Mapping[str, Any] = field(default_factory=dict)
    # The rules for `select` that it has besides those of the loss.
    criteria: tuple[str, ...] = ()
    # Methods of one family have their requests read, and their results written, in the same way.
    family: str = "linear"
    takes_lambda: bool = True
    # It sets coefficients to exactly zero.
    sparse: bool = False
    relaxes: bool = False
    standardize: bool = True
    fit_intercept: bool = True
    # Nothing else keeps a text column's levels from adding up to the intercept.
    drops_first_level: bool = False
    # The order of the features matters to it.
    ordered: bool = False
    # Its route is built around another method's, which is what deals with the loss and the outputs.
    routes_every_loss: bool = False
    couples_outputs: bool = False
