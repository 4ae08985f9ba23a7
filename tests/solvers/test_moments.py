import numpy as np
import pytest
from scipy.sparse import csr_array

from solvers.design.matrix import design_of
from solvers.losses.squared import Squared
from solvers.moments import MomentSource
from solvers.penalties.elastic_net import no_penalty
from solvers.problem import Problem, Rows
from solvers.selection.folds import Partition


@pytest.mark.parametrize("with_covariance", [False, True])
@pytest.mark.parametrize("storage", [np.asarray, csr_array])
@pytest.mark.parametrize("part_count", [4, 60])
@pytest.mark.parametrize("outlier", [3.0, 1e12])
def test_a_training_set_owes_nothing_to_the_rows_left_out(with_covariance, storage, part_count, outlier):
    rng = np.random.default_rng(0)
    x, y, weights = rng.normal(size=(60, 3)), rng.normal(size=(1, 60)), rng.uniform(0.5, 2, 60)
    x[:, 1] = 0.1
    x[0, 1:] = outlier
    problem = Problem(Rows(y, weights, design=design_of(storage(x))), Squared(), no_penalty(3))
    problem, origin, _ = problem.near_origin()
    partition = Partition(np.arange(60), np.arange(60) % part_count)
    rows = partition.rows_without((0,))

    moments = MomentSource(problem, partition, with_covariance).without((0,), rows)

    expected = np.cov(np.vstack([x.T, y])[:, rows], aweights=weights[rows], bias=True)
    np.testing.assert_allclose(moments.mean + origin, np.average(x[rows], axis=0, weights=weights[rows]), rtol=1e-9)
    np.testing.assert_allclose(moments.variance[[0, 2]], expected.diagonal()[[0, 2]], rtol=1e-9)
    assert moments.variance[1] == 0
    if with_covariance:
        np.testing.assert_allclose(moments.covariance, expected, atol=1e-10)
