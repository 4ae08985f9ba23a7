import numpy as np
import pytest

from solvers.errors import ProblemError
from solvers.selection.folds import Validation
from solvers.training.stopping_rows import split_for_stopping

ROWS = np.arange(0, 200, 2)


@pytest.mark.parametrize("method", ["holdout", "kfold", "none"])
def test_a_fits_own_rows_are_split_by_class(method):
    strata = (np.arange(200) < 40).astype(np.int64)
    training, stopping = split_for_stopping(ROWS, 200, Validation(method, strata=strata), 0.2)
    assert sorted([*training, *stopping]) == ROWS.tolist()
    assert np.bincount(strata[stopping]).tolist() == [16, 4]


def test_groups_stay_whole():
    groups = np.arange(200) // 10
    training, stopping = split_for_stopping(ROWS, 200, Validation("kfold", group_ids=groups), 0.2)
    assert len(stopping) == 20
    assert not set(groups[training]) & set(groups[stopping])


def test_the_latest_rows_stop_beyond_the_gap():
    validation = Validation("time_series", folds=3, gap=5, times=-np.arange(200.0))
    training, stopping = split_for_stopping(ROWS, 200, validation, 0.2)
    assert 18 <= len(stopping) <= 22
    assert stopping.tolist() == ROWS[: len(stopping)].tolist()
    assert training.tolist() == ROWS[len(stopping) + 5 :].tolist()


def test_every_class_trains():
    for lone in ROWS[:10]:
        strata = (np.arange(200) > lone).astype(np.int64) + (np.arange(200) >= lone)
        training, _ = split_for_stopping(ROWS, 200, Validation("none", strata=strata), 0.5)
        assert lone in training


@pytest.mark.parametrize("method", ["holdout", "time_series"])
def test_one_row_is_too_few(method):
    with pytest.raises(ProblemError, match=r"training\.early_stopping"):
        split_for_stopping(ROWS[:1], 200, Validation(method), 0.2)
