"""Best subset, the Dantzig selector and basis pursuit."""

from solvers.methods.base import LARGEST_SQUARE, Method, Route, Task
from solvers.methods.routes import spectral, working_set

# The most features in one model of `l0` or `dantzig`. Both keep dense matrices of a few times this side.
LARGEST_SUPPORT = 1500
# The most features that branch and bound takes by default, and on request.
BRANCHED_BY_DEFAULT, MOST_BRANCHED = 32, 250


def default_node_budget(rows: int, features: int, loss: str) -> int:
    """A few seconds' worth. Under the logistic loss each node is a fit."""
    if features > BRANCHED_BY_DEFAULT:
        return 0
    return 2_000_000 if loss == "squared" else max(2 * 10**7 // (rows + 200), 100)


def _best_subset(task: Task) -> Route:
    subset = task.options["subset"]
    by_size = task.options["by_size"]
    support = min(task.features, LARGEST_SUPPORT, task.rows)
    if by_size:
        support = min(task.features, (task.path_length if subset.size is None else subset.size) + 3)
    pool = min(task.features, max(600 + 6 * support, LARGEST_SUPPORT * task.has_small_gram))
    cells = 4 * pool**2 + 4 * support * pool + (6 * support + 40) * task.features + 20 * task.rows
    if task.loss.name == "squared":
        cells += 3 * task.features**2 if task.has_small_gram else min(2 * pool * task.rows, 3 * task.stored)
        cells += 3 * support * task.rows
    else:
        cells += 3 * (pool + support) * task.rows
    cells += (task.features + 1) ** 3 if subset.max_nodes else 0
    return Route(
        "branch_and_bound" if subset.max_nodes else "local_search",
        "solvers.recovery.best_subset:BestSubset",
        8 * cells,
        support,
        10 * support**2 * pool + task.stored if task.loss.name == "squared" else task.rows * support * pool,
        uses_covariance=task.has_small_gram,
        arguments={"by_size": by_size, "ridge": subset.ridge, "max_nodes": subset.max_nodes},
    )


def _dantzig(task: Task) -> Route:
    support = min(task.features, task.rows, LARGEST_SUPPORT)
    working = min(task.features, 500 + 6 * support)
    columns = 0 if task.has_small_gram else min(2 * working * task.rows, 3 * task.stored)
    cells = 3 * working**2 + 4 * support**2 + columns + 80 * (task.features + task.rows)
    cells += 5 * task.path_length * working + 3 * task.features**2 * task.has_small_gram
    return Route(
        "parametric_simplex",
        "solvers.recovery.dantzig:Dantzig",
        8 * cells,
        support,
        100 * support * working + task.stored,
        uses_covariance=task.has_small_gram,
        max_iterations=100_000,
    )


def _basis_pursuit(task: Task) -> Route:
    lasso, side = working_set(task), min(task.rows, task.features)
    memory = lasso.memory + 32 * task.rows * min(side, LARGEST_SQUARE)
    return Route(
        "lasso_homotopy",
        "solvers.recovery.basis_pursuit:BasisPursuit",
        memory + (spectral(task).memory if side <= LARGEST_SQUARE else 0),
        side,
        lasso.work_per_call,
        uses_covariance=lasso.uses_covariance,
        fits_per_model=10,
        arguments={"noise": task.options["noise"]},
    )


METHODS = [
    Method(
        "l0",
        "The number of non-zero uⱼ",
        "Spike and slab: a few effects of any size, and the rest exactly zero.",
        "solvers.recovery.penalties:count_of_features",
        _best_subset,
        ("squared", "logistic"),
        {"subset": None},
        criteria=("ebic",),
        family="subsets",
        sparse=True,
        drops_first_level=True,
    ),
    Method(
        "dantzig",
        "‖u‖₁, subject to |2 Σᵢ vᵢ xᵢⱼ rᵢ / sⱼ| ≤ lambda for all j",
        "A few effects, and residuals that no feature explains better than chance would.",
        "solvers.recovery.penalties:l1_norm",
        _dantzig,
        ("squared",),
        sparse=True,
    ),
    Method(
        "basis_pursuit",
        "‖u‖₁, subject to ‖r‖₂ ≤ noise",
        "A few effects, measured exactly or with an error of known size.",
        "solvers.recovery.penalties:l1_norm",
        _basis_pursuit,
        ("squared",),
        {"noise": 0.0},
        family="pursuit",
        takes_lambda=False,
        sparse=True,
        standardize=False,
        fit_intercept=False,
    ),
]
