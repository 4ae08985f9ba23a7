"""Proximal operators and dual norms, against CVXPY."""

import cvxpy as cp
import numpy as np
import pytest
from numpy.testing import assert_allclose

from solvers.groups.layout import Listing
from solvers.groups.penalty import group_lasso
from solvers.quadratic.hessian import GramHessian
from solvers.quadratic.minimiser import Effort
from solvers.quadratic.proximal_gradient import ProximalGradient
from solvers.slope.penalty import Slope

RANKS = np.array([3, 2.5, 1, 1, 0.5, 0])
POINTS = {
    "signed and unsorted": [1, -8, 3, 6, -0.2, 2],
    "tied": [4, -4, 4, 1, -1, 1],
    "close enough to pool": [2.5, 2.4, -2.3, 2.2, 2.1, -2.6],
    "with zeros": [0, 0, 5, -5.1, 0.1, 0],
}


def _grouped(feature_lists, alpha):
    sizes = np.array([len(features) for features in feature_lists])
    penalty = group_lasso(6, Listing(np.concatenate(feature_lists), sizes, np.sqrt(sizes)), alpha)
    return (
        penalty,
        lambda u: (
            alpha * cp.norm1(u) + (1 - alpha) * sum(np.sqrt(len(each)) * cp.norm2(u[each]) for each in feature_lists)
        ),
    )


PENALTIES = {
    "slope": (Slope(RANKS), lambda u: cp.dotsort(cp.abs(u), RANKS)),
    "groups": _grouped([[0, 3], [5, 1, 2], [4]], 0),
    "sparse groups": _grouped([[0, 3], [5, 1, 2], [4]], 0.3),
    "overlapping groups": _grouped([[0, 1, 2], [2, 3], [3, 4, 5, 0]], 0),
    "sparse overlapping groups": _grouped([[0, 1, 2], [2, 3], [3, 4, 5, 0]], 0.3),
}


@pytest.mark.parametrize("name", PENALTIES)
@pytest.mark.parametrize("point", POINTS.values(), ids=POINTS)
def test_the_proximal_operator_minimises(name, point):
    (penalty, formula), u = PENALTIES[name], cp.Variable(6)
    problem = cp.Problem(cp.Minimize(cp.sum_squares(u - np.array(point)) / 2 + 0.8 * formula(u)))
    least = problem.solve(cp.CLARABEL)
    u.value = penalty.prox(np.array([point], float), 0.8)[0]
    assert problem.objective.value == pytest.approx(least, abs=1e-6)
    assert penalty.value(u.value[None]) == pytest.approx(formula(u).value)


@pytest.mark.parametrize("name", PENALTIES)
@pytest.mark.parametrize("gradient", POINTS.values(), ids=POINTS)
def test_the_dual_norm_is_never_understated(name, gradient):
    (penalty, formula), u = PENALTIES[name], cp.Variable(6)
    true = cp.Problem(cp.Maximize(np.array(gradient) @ u), [formula(u) <= 1]).solve(cp.CLARABEL)
    assert true * (1 - 1e-7) <= penalty.dual_norm(np.array([gradient], float)) <= true * 1.002


@pytest.mark.parametrize("name", PENALTIES)
def test_proximal_gradient_steps_agree_with_the_penalty_s_own_minimiser(name):
    penalty, random, start = PENALTIES[name][0], np.random.default_rng(0), np.zeros((1, 6))
    x = random.normal(size=(20, 6)) + random.normal(size=(20, 1))
    hessian, task = GramHessian(x.T @ x), (start, 20 * random.normal(size=(1, 6)), np.array([5.0, 2, 1]))
    general = ProximalGradient(hessian, penalty.flat_prox(start), Effort(10_000))
    own = penalty.minimiser(hessian, start, Effort(10_000))
    slacks = np.full(3, 1e-14)
    assert_allclose(general.minimise(*task, slacks, 0), own.minimise(*task, slacks, 0), atol=1e-6)
