"""Every convex pair of the method table, on random problems: CVXPY's objective, and a gap that is a true bound."""

import os

import cvxpy as cp
import numpy as np
import pytest
from hypothesis import HealthCheck, assume, given, reject, seed, settings
from hypothesis import strategies as st

from solvers.errors import ProblemError
from solvers.methods.table import METHODS
from solvers.methods.tasks import QUADRATIC
from tests.fitting import test_graphs, test_tasks
from tests.fitting.calls import as_sparse, model_of, solve
from tests.fitting.reference import Reference, shares
from tests.fitting.samples import BINARY_LOSSES, LOSSES, groups, sample
from tests.fitting.smoothness import Neighbours

# CVXPY's doubts do not matter: what is compared is the objective at its solution.
pytestmark = pytest.mark.filterwarnings("ignore:Solution may be inaccurate")

NOT_CONVEX = {"l0", "potts", "trimmed"}
PAIRS = [(row.name, loss) for row in METHODS.values() for loss in row.losses if NOT_CONVEX.isdisjoint((row.name, loss))]
LEAVE_SOME_FREE = {"none", "tikhonov", "total_variation", "fused_lasso", *QUADRATIC}
CAN_RUN_AWAY = {*BINARY_LOSSES, "multinomial", "poisson"}
FLAWS = ["twin_columns", "near_twins", "constant_column", "twin_rows", "whole_numbers", "uneven_scales", "zeros"]
# For a longer hunt, set this variable.
examples = settings(
    max_examples=int(os.environ.get("RANDOM_PROBLEMS", "6")),
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],
)


@st.composite
def problems(draw, penalty, loss):
    """Hypothesis draws the kind of problem, and a seed for its numbers."""
    method, random = METHODS[penalty], np.random.default_rng(draw(st.integers(0, 2**32 - 1)))
    rows, columns = draw(st.sampled_from([(30, 4), (60, 9), (14, 12), (12, 20), (25, 3)]))
    data = sample(
        rows, columns, loss, seed=random.integers(2**32), offset=loss != "multinomial" and draw(st.booleans())
    )
    if draw(st.booleans()):
        data["weights"] = random.lognormal(size=rows) * ((np.arange(rows) < 8) | (random.random(rows) < 0.8))
    if loss in (*BINARY_LOSSES, "poisson"):
        data["y"][:8] = [0, 0, 0, 0, 1, 1, 1, 1]
    for flaw in draw(st.lists(st.sampled_from(FLAWS), max_size=2, unique=True)):
        data["x"] = flawed(data["x"], flaw, random)
    options = {"penalty": penalty, **LOSSES[loss]}
    options |= {"fit_intercept": not draw(st.booleans()), "standardize": not draw(st.booleans())}
    if method.takes_lambda:
        options["lambda_"] = 10 ** random.uniform(-2.5, 0.3)
    if "alpha" in method.options:
        options["alpha"] = draw(st.sampled_from([0.5, 0.9, 0.02, 0.0, 1.0]))
    if "penalty_factors" in method.options:
        if draw(st.booleans()):
            options["penalty_factors"] = random.choice([0, 0.3, 1, 1, 4], columns)
        if draw(st.booleans()):
            options["lower_bounds"] = random.choice([-50, -0.1, 0, 0.01], columns)
            options["upper_bounds"] = np.maximum(options["lower_bounds"], -0.1) + random.choice(
                [0, 0.2, 100, 100], columns
            )
    if "feature_groups" in method.options:
        apart = np.array_split(random.permutation(columns)[1:], 2)
        overlapping = [random.choice(columns, random.integers(1, 4), replace=False) for _ in range(5)]
        options["feature_groups"] = groups(*(each.tolist() for each in draw(st.sampled_from([apart, overlapping]))))
    if penalty == "slope" and loss != "multinomial" and draw(st.booleans()):
        options["slope"] = {"weights": np.sort([2, *random.choice([0, 0.5, 1, 2], columns - 1)])[::-1]}
    if penalty == "tikhonov":
        operator = {"operator": random.normal(size=(random.integers(1, columns + 3), columns))}
        options["tikhonov"] = draw(st.sampled_from([{"order": 1}, {"order": 2}, {"order": 0}, operator]))
    if penalty == "basis_pursuit":
        options["noise"] = reachable_noise(data, options["fit_intercept"], draw(st.sampled_from([0.5, 0.01])))
    if method.family == "tasks" and loss != "multinomial":
        data = in_tasks(data, draw(st.booleans()), random)
        options["tasks"] = dict(test_tasks.COUPLED[penalty])
        if penalty in QUADRATIC:
            options["tasks"]["ridge"] = draw(st.sampled_from([0, 0.1]))
    return data, options


def flawed(x, flaw, random):
    x = x.copy()
    match flaw:
        case "twin_columns":
            x[:, -1] = x[:, 0]
        case "near_twins":
            x[:, -1] = x[:, 0] + 1e-3 * random.normal(size=len(x))
        case "constant_column":
            x[:, 1] = 2
        case "twin_rows":
            x[-4:] = x[2:6]
        case "whole_numbers":
            x = x.round()
        case "uneven_scales":
            x *= 10 ** random.uniform(-1.5, 1.5, x.shape[1])
        case "zeros":
            x[2:] *= random.random(x[2:].shape) < 0.3
    return x


def reachable_noise(data, fit_intercept, share):
    """Between the residual of least squares and that of the null model."""
    root = np.sqrt(shares(data) * np.count_nonzero(shares(data)))
    y, ones = root * (data["y"] - data.get("offset", 0)), root[:, None] * fit_intercept
    designs = np.hstack([root[:, None] * data["x"], ones]), ones
    least, most = (np.linalg.norm(y - x @ np.linalg.lstsq(x, y)[0]) for x in designs)
    return least + share * (most - least) + 1e-3


def in_tasks(data, by_row, random):
    """Four tasks, each of which has both classes."""
    if by_row:
        return data | {"task_ids": (np.arange(len(data["y"])) % 4).astype(str)}
    columns = [np.r_[data["y"][:8], random.permutation(data["y"][8:])] for _ in range(4)]
    return {name: values for name, values in data.items() if name != "y"} | {"y_matrix": np.column_stack(columns)}


class Coupled(test_tasks.Reference):
    def __init__(self, data, penalty, tasks, lambda_, standardize, **options):
        super().__init__(data, penalty, tasks, **options)
        self.strength = lambda_
        if not standardize:
            self.cost = self._cost(self.w, penalty, tasks, 4) + tasks.get("ridge", 0) * (self.w**2).sum()

    def value_at(self, intercepts, coefficients):
        return self.at(self.strength, intercepts, coefficients)

    def optimum(self):
        return self.least(self.strength)


class UnitConstants(Neighbours):
    """A column that never varies has no scale, so it keeps its own units."""

    def _objective(self, has_intercept):
        self.scales = np.where(self.scales < 1e-12, 1, self.scales)
        self.u = self.w @ np.diag(self.scales)
        return super()._objective(has_intercept)


def reference_for(data, options):
    if "tasks" in options:
        return Coupled(data, **options)
    if options["penalty"] == "multitask_lasso":
        return Reference(data, **options | {"penalty": "group_lasso", "feature_groups": []})
    needs_scales = options["penalty"] in ("total_variation", "fused_lasso", "dantzig")
    return (UnitConstants if needs_scales else Neighbours if "tikhonov" in options else Reference)(data, **options)


def assert_certified(diagnostics, value, optimum, finished):
    """`value` is the objective of the returned model, worked out anew."""
    size = max(1, abs(optimum))
    assert diagnostics["objective"] == pytest.approx(value, rel=1e-7, abs=1e-8)
    # Far from the optimum there may be no bound to give.
    assert value - optimum <= diagnostics.get("duality_gap", np.inf) + 1e-8 * size
    assert diagnostics["converged"] or not finished
    if diagnostics["converged"]:
        assert diagnostics["duality_gap"] <= 1e-6 * size
        assert value == pytest.approx(optimum, abs=1e-6 * size)


def assert_solved(data, options, sparse, steps):
    try:
        sent = as_sparse(data) if sparse else data
        results = [solve(sent, solver=solver, **options) for solver in ({}, {"max_iterations": steps})]
    except ProblemError as error:
        # Free coefficients can separate classes, or send a zero count's predictor to minus infinity.
        has_free = options["penalty"] in LEAVE_SOME_FREE or 0 in options.get("penalty_factors", [])
        assume(not (error.code == "no_solution" and has_free and options["loss"] in CAN_RUN_AWAY))
        raise
    reference = reference_for(data, options)
    try:
        optimum = reference.optimum()
    except cp.SolverError:
        reject()
    for result, finished in zip(results, (True, False), strict=True):
        if options["penalty"] in ("dantzig", "basis_pursuit") and not result["diagnostics"]["converged"]:
            # These reach their constraint last, so a model from along the way does not meet it.
            reference.constraints = []
        assert_certified(result["diagnostics"], reference.value_at(*model_of(result)), optimum, finished)


@pytest.mark.parametrize(("penalty", "loss"), [pair for pair in PAIRS if pair[0] != "laplacian"])
def test_objective_is_least_and_gap_is_a_bound(penalty, loss):
    @examples
    @seed(f"{penalty} {loss}")
    @given(problems(penalty, loss), st.booleans(), st.integers(1, 4))
    def check(problem, sparse, steps):
        assert_solved(*problem, sparse, steps)

    check()


@examples
@seed(0)
@given(
    st.integers(0, 2**32 - 1), st.sampled_from([20, 90, 700]), st.integers(1, 5), st.floats(-4, 1), st.integers(1, 4)
)
def test_graph_objective_is_least_and_gap_is_a_bound(number, nodes, decades, power, steps):
    """A quadratic, whose optimum is one dense solve."""
    weights, y = test_graphs.mesh(nodes, number, decades)
    data = {"y": y[:12], "weights": np.random.default_rng(number).integers(3, size=12) + (np.arange(12) < 2)}
    problem = (weights, data["y"], data["weights"], 10**power)
    optimum = test_graphs.objective(*problem, test_graphs.optimum(*problem))
    for solver in ({}, {"max_iterations": steps}):
        result = solve(data, penalty="laplacian", graph=test_graphs.as_edges(weights), lambda_=10**power, solver=solver)
        value = test_graphs.objective(*problem, np.array(result["fitted"]))
        assert_certified(result["diagnostics"], value, optimum, finished=not solver)
