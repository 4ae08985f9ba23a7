import io

import numpy as np
import pytest

from tests.service.datasets.expect import codes, records, refused

X, Y = [[1, 2], [3, 4]], [[5, 6, 7], [8, 9, 10]]
TABLE = records(a=[1, 2, 6], u=[4, None, 5], v=[7, 8, 9], school=[10, 9, 9])


def npz(**arrays):
    file = io.BytesIO()
    np.savez(file, **arrays)
    return file.getvalue()


def test_a_column_of_targets_for_each_task(loader):
    loader.upload(npz(x=X, y=Y))
    for found in (loader.train(x=X, y_matrix=Y, allow_tasks=True), loader.train(allow_tasks=True)):
        assert (found.y, found.y_matrix.tolist(), found.target_names) == (None, Y, ["0", "1", "2"])
    assert loader.match(with_target=True).y_matrix.tolist() == Y
    assert loader.match().y_matrix is None
    with refused("test.y_matrix", "3 columns"):
        loader.match(x=X, y=[1, 2], with_target=True)


def test_several_targets_in_a_table(loader):
    found = loader.train(records=TABLE, targets=["v", "u"], allow_tasks=True)
    assert (found.y_matrix.tolist(), found.target_names) == ([[7, 4], [9, 5]], ["v", "u"])
    assert (found.feature_names, codes(found.notices)) == (["a", "school"], ["rows_dropped"])
    assert loader.match(records=TABLE, with_target=True).y_matrix.tolist() == [[7, 4], [9, 5]]
    assert loader.match(records=records(a=[1], school=[2])).x.tolist() == [[1, 2]]


def test_rows_that_each_belong_to_a_task(loader):
    loader.upload(npz(x=X, y=[1, 2], task_ids=[10, 9]))
    for data in ({}, {"x": X, "y": [1, 2], "task_ids": ["10", "9"]}):
        tasks = loader.train(**data, allow_tasks=True).tasks
        assert (tasks.names, tasks.codes.tolist()) == (["9", "10"], [1, 0])
    with refused("data.task_ids"):
        loader.match(x=X)
    found = loader.train(records=TABLE, target="u", task_column="school", allow_tasks=True)
    assert (found.feature_names, found.tasks.names, found.tasks.codes.tolist()) == (["a", "v"], ["9", "10"], [1, 0])
    assert loader.match(records=records(a=[1], v=[1], school=[3])).tasks.names == ["3"]
    with refused("data.task_column"):
        loader.match(records=records(a=[1], v=[1]))


@pytest.mark.parametrize(
    ("data", "field"),
    [
        ({"x": X, "y_matrix": Y}, "y_matrix"),
        ({"x": X, "y": [1, 2], "task_ids": ["a", "b"]}, "task_ids"),
        ({"records": TABLE, "targets": ["u", "v"]}, "targets"),
        ({"records": TABLE, "target": "u", "task_column": "school"}, "task_column"),
        ({"x": X, "y": [1, 2], "x_unlabelled": X}, "x_unlabelled"),
        ({"x": X, "y": [1, 2], "x_unlabelled": Y, "keep_unlabelled": True}, "x_unlabelled"),
        ({"x": X, "y_matrix": Y[:1], "allow_tasks": True}, "y_matrix"),
        ({"x": X, "y_matrix": Y, "y": [1, 2], "allow_tasks": True}, "y_matrix"),
        ({"x": X, "y": [1, 2], "task_ids": ["a"], "allow_tasks": True}, "task_ids"),
        ({"records": TABLE, "targets": ["u", "u"], "allow_tasks": True}, "targets"),
        ({"records": TABLE, "targets": ["u"], "target": "v", "allow_tasks": True}, "targets"),
        ({"records": TABLE, "targets": ["u"], "features": ["u"], "allow_tasks": True}, "features"),
        ({"records": TABLE, "target": "u", "features": ["a"], "without_features": True}, "features"),
    ],
)
def test_what_a_method_cannot_use_is_refused(loader, data, field):
    with refused(f"data.{field}"):
        loader.train(**data)


def test_a_signal_is_a_target_alone(loader):
    inline = loader.train(y=[7, 8, 9], without_features=True)
    table = loader.train(records=TABLE, target="v", without_features=True)
    loader.upload(npz(y=[7, 8, 9]))
    for found in (inline, table, loader.train(without_features=True)):
        assert (found.x.shape, found.feature_names, found.y.tolist()) == ((3, 0), [], [7, 8, 9])
    with refused("data.x", "needs features"):
        loader.train()


def test_unlabelled_rows_follow_the_labelled_ones(loader):
    sparse = {"columns": 2, "indptr": [0, 2, 4], "indices": [0, 1, 0, 1], "values": [1, 2, 3, 4]}
    rest = {"labels": ["b", "a"], "weights": [1, 2], "x_unlabelled": [[0, 5]], "keep_unlabelled": True}
    for source in ({"x": X}, {"x_sparse": sparse, "allow_sparse": False}):
        found = loader.train(**source, **rest)
        assert (found.x.tolist(), found.labelled.tolist()) == ([*X, [0, 5]], [True, True, False])
        assert (found.labels.codes.tolist(), found.weights.tolist()) == ([1, 0, -1], [1, 2, 0])


def test_a_table_keeps_its_unlabelled_rows_in_place(loader):
    found = loader.train(records=TABLE, target="u", id_column="v", features=["a"], keep_unlabelled=True)
    assert (found.x.tolist(), found.y.tolist(), found.ids) == ([[1], [2], [6]], [4, 0, 5], ["7", "8", "9"])
    assert (found.labelled.tolist(), found.source_rows, found.notices) == ([True, False, True], None, [])
