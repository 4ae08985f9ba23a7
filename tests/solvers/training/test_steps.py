"""The compiled slopes and steps say what the losses and penalties say."""

from pkgutil import resolve_name

import numpy as np
import pytest

from solvers.losses.row_slopes import slope_form, to_slopes
from solvers.methods.losses import LOSSES
from solvers.methods.training import TRAINED_LOSSES
from solvers.penalties.elastic_net import elastic_net
from solvers.penalties.tikhonov import Tikhonov
from solvers.training import steps
from solvers.training.penalties import tikhonov_curvature, tikhonov_gradient


@pytest.mark.parametrize("name", TRAINED_LOSSES)
def test_compiled_slopes_are_the_losses_own(name):
    row, random = LOSSES[name], np.random.default_rng(0)
    loss = resolve_name(row.build)(**dict.fromkeys(row.options, 0.3))
    own_class = random.integers(3, size=200) == np.arange(3)[:, None]
    y = {"softmax": own_class * 1.0, "log": random.poisson(2, (3, 200)) * 1.0}.get(row.link)
    if y is None:
        y = random.normal(size=(3, 200)) if row.metrics else 2.0 * own_class - 1
    eta = random.normal(0, 3, y.shape)
    eta[:, :20] = y[:, :20]
    slopes = eta.T.copy()
    for position, predictors in enumerate(slopes):
        to_slopes.py_func(*slope_form(loss), y, position, predictors)
    np.testing.assert_allclose(slopes.T, loss.slope(y, eta), rtol=1e-12, atol=1e-15)


def test_a_proximal_step_is_the_elastic_nets_operator():
    random = np.random.default_rng(0)
    penalty = elastic_net(50, 0.6, random.uniform(0, 2, 50), np.full(50, -0.8), np.full(50, 1.1))
    point, gradient = random.normal(size=(2, 50))
    state = np.zeros((steps.STATE_ROWS, 50))
    state[: steps.MEAN] = point, gradient, 2 * penalty.l1, 4 * penalty.l2, penalty.lower, penalty.upper
    steps.plain_step(state, 0.1, True)
    np.testing.assert_allclose(state[steps.POINT], penalty.prox(point - 0.1 * gradient, 0.2), rtol=1e-13)


def test_adam_follows_its_published_recurrence():
    state, (point, mean, square) = np.zeros((steps.STATE_ROWS, 5)), np.zeros((3, 5))
    state[steps.LOWER], state[steps.UPPER] = -np.inf, np.inf
    for count, gradient in enumerate(np.random.default_rng(0).normal(size=(30, 5)), 1):
        state[steps.GRADIENT] = gradient
        steps.adam_step(state, 0.01, count, 0.0)
        mean, square = 0.9 * mean + 0.1 * gradient, 0.999 * square + 0.001 * gradient**2
        point = point - 0.01 * mean / (1 - 0.9**count) / np.sqrt(square / (1 - 0.999**count))
    np.testing.assert_allclose(state[steps.POINT], point, rtol=1e-9)


@pytest.mark.parametrize("order", [0, 1, 2, 3, None])
def test_tikhonovs_gradient_and_curvature(order):
    random = np.random.default_rng(0)
    operator = random.normal(size=(4, 7)) if order is None else np.diff(np.eye(7), order, axis=0)
    penalty, u = Tikhonov(operator, 0) if order is None else Tikhonov(None, order), random.normal(size=(2, 7))
    np.testing.assert_allclose(tikhonov_gradient(penalty, u), 2 * u @ operator.T @ operator)
    assert tikhonov_curvature(penalty) >= 2 * np.linalg.norm(operator, 2) ** 2 - 1e-12
