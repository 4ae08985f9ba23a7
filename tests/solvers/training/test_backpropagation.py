"""Gradients against finite differences of a plain forward pass in double precision."""

from itertools import pairwise

import numpy as np
import pytest
from scipy import sparse

from solvers.design.matrix import design_of
from solvers.losses.multinomial import Multinomial
from solvers.losses.poisson import Poisson
from solvers.losses.squared import Squared
from solvers.moments import MomentSource
from solvers.penalties.elastic_net import no_penalty
from solvers.problem import Problem, Rows
from solvers.sample import Sample
from solvers.selection.folds import Partition
from solvers.training.backpropagation import ROWS_PER_PASS, NetworkLearner
from solvers.training.settings import Settings
from solvers.training.steps import GRADIENT

HIDDEN = (5, 4)


def learner_for(loss, count, dropout=0.0, held=np.asarray, hidden=HIDDEN):
    random = np.random.default_rng(1)
    x = random.normal(2, 3, (count, 6)) * (random.random((count, 6)) < 0.2)
    y = random.poisson(2, (1, count)) * 1.0
    if isinstance(loss, Multinomial):
        y = (random.integers(3, size=count) == np.arange(3)[:, None]) * 1.0
    data = Rows(y, random.uniform(0.2, 1, count), design=design_of(held(x)), offset=random.normal(0, 0.1, count))
    problem, rows = Problem(data, loss, no_penalty(6)), np.arange(count)
    sample = Sample(problem, rows, MomentSource(problem, Partition(rows, 0 * rows), False).without((), rows))
    learner = NetworkLearner(sample, rows[:0], Settings("sgd", 0.1, False, 1, None, None, 0.2, 0, hidden, dropout), 0)
    learner.begin(0.0)
    learner.point[:] = random.normal(0, 0.5, len(learner.point))
    return learner, (x - sample.moments.mean) / sample.scale


def mean_loss(learner, values, point, masks):
    sample = learner.sample
    for depth, (inputs, units) in enumerate(pairwise((6, *HIDDEN, len(sample.y)))):
        weights, biases, point = np.split(point, [inputs * units, (inputs + 1) * units])
        values = (np.maximum(values, 0) * masks[depth - 1] if depth else values) @ weights.reshape(-1, units) + biases
    return sample.mean_loss(sample.null_eta + learner.scales.spread * values.T) / sample.null_excess


@pytest.mark.parametrize("loss", [Squared(), Poisson(), Multinomial()], ids=["squared", "poisson", "multinomial"])
@pytest.mark.parametrize(
    ("count", "dropout", "held"),
    [(60, 0, np.asarray), (60, 0.25, np.asarray), (60, 0, sparse.csr_array), (ROWS_PER_PASS + 9, 0, np.asarray)],
    ids=["dense", "dropout", "sparse", "in pieces"],
)
def test_gradients_match_finite_differences(loss, count, dropout, held):
    learner, z = learner_for(loss, count, dropout, held)
    learner.set_gradient(np.arange(count))
    masks = [(values[:count] > 0) / (1 - dropout) if dropout else 1 for values in learner._values]
    point = learner.point.astype(float)
    differences = [
        (mean_loss(learner, z, point + step, masks) - mean_loss(learner, z, point - step, masks)) / 2e-7
        for step in 1e-7 * np.eye(len(point))
    ]
    assert np.count_nonzero(differences) > len(point) / 2
    np.testing.assert_allclose(learner._state[GRADIENT], differences, atol=1e-5 * np.abs(differences).max())


def test_dropout_silences_its_share_keeps_the_mean_and_is_off_in_evaluation():
    learner, _ = learner_for(Squared(), 500, 0.3, hidden=(100,))
    before = learner.predictors()[0]
    whole = learner._values[0][:500].copy()
    learner.set_gradient(np.arange(500))
    thinned = learner._values[0][:500]
    assert np.count_nonzero(thinned) / np.count_nonzero(whole) == pytest.approx(0.7, abs=0.01)
    assert thinned.mean() == pytest.approx(whole.mean(), rel=0.03)
    np.testing.assert_array_equal(learner.predictors()[0], before)
    np.testing.assert_allclose(learner.sample.predict(learner.model())[0], before, atol=1e-4)
