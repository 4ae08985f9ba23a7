"""What a folder may not name, hold or be asked for."""

import os
import threading

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import service.work.fit
from service.limits import Limits
from service.work.context import Context
from solvers.methods.table import METHODS
from tests.fitting.calls import encode, fit, predict, refusal, warning_codes
from tests.folders.parquet import Folders, Pickling, columns_for

FIELD = "data.parquet_folder"
LASSO = {"penalty": "lasso", "path_length": 5}


@pytest.fixture
def outside(folders):
    """A good table beside the root, in a folder whose name starts as the root's does."""
    return Folders(folders.root.with_name("root-private")).write(columns_for("squared"))


def test_without_a_root_there_are_no_folders():
    assert "REGFIT_PARQUET_ROOT" in refusal(fit, {"parquet_folder": "table", "target": "y"}, **LASSO).message


@pytest.mark.parametrize(
    "path",
    [
        "../root-private/table",
        "table/../../root-private/table",
        "..\\root-private\\table",
        "{outside}",
        "file://{outside}",
        "table::file://{outside}",
        "%2e%2e/root-private/table",
        "tab*",
        "~",
        ".",
        "",
        "table\0",
        "table/0.parquet",
        "x" * 999,
    ],
    ids=lambda path: repr(path[:30]),
)
def test_no_path_leaves_the_root(folders, outside, path):
    folders.write(columns_for("squared"))
    error = refusal(folders.fit, {"parquet_folder": path.format(outside=outside)}, **LASSO)
    assert error.field == FIELD
    assert str(folders.root) not in error.message


@pytest.mark.parametrize(
    ("link", "name", "folder"),
    [
        ("door", "", "door"),
        ("door", "..", "door/table"),
        ("table/x", "", "table"),
        ("table/9", "0.parquet", "table"),
    ],
)
def test_no_link_leaves_the_root(folders, outside, link, name, folder):
    folders.write(columns_for("squared"))
    (folders.root / link).symlink_to(outside / name)
    assert "out of the root" in refusal(folders.fit, {"parquet_folder": folder}, **LASSO).message


def test_links_within_the_root_are_followed_but_not_in_circles(folders):
    table = folders.write(columns_for("squared"))
    (folders.root / "latest").symlink_to(table)
    linked = folders.fit({"parquet_folder": "latest/"}, **LASSO)
    assert linked["coefficients"] == folders.fit(**LASSO)["coefficients"]
    (table / "again").symlink_to(table)
    assert "repeat" in refusal(folders.fit, **LASSO).message


def test_what_writers_leave_beside_their_files_is_passed_over(folders):
    table = folders.write(columns_for("squared"), "table/year=2024")
    (table / "_SUCCESS").touch()
    (table / ".0.parquet.crc").write_text("sum")
    pq.write_table(pq.read_table(table / "0.parquet", partitioning=None).slice(0, 0), table.parent / "empty")
    result = folders.fit(**LASSO)
    assert result["coefficients"] == folders.fit({"parquet_folder": "table/year=2024"}, **LASSO)["coefficients"]
    assert "columns_left_out" in warning_codes(result)


def _damage(path):
    content = bytearray(path.read_bytes())
    content[4:200] = bytes(196)
    path.write_bytes(content)


def _with(**changes):
    return lambda path: pq.write_table(pa.table(columns_for("squared", rows=4) | changes), path)


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda path: path.write_text("a,b"), "'table/2.parquet' is not Parquet"),
        (_damage, "'table/2.parquet' is not Parquet, or is damaged"),
        (lambda path: os.mkfifo(path.with_name("pipe")), "not an ordinary file"),
        (lambda path: path.with_name("_delta_log").mkdir(), "Delta"),
        (lambda path: pq.write_table(pa.table({"y": [1.0]}), path), "lacks, or repeats, the columns 'a'"),
        (_with(b=[0, 1, np.inf, 0]), "In 'table/2.parquet': Row 2 of column 'b'"),
        (_with(b=["1", "2", "3", "many"]), "In 'table/2.parquet': Row 3 of column 'b' is not a number"),
        (_with(b=[[1]] * 4), "'b' holds lists"),
    ],
)
def test_a_bad_file_is_named(folders, spoil, words):
    spoil(folders.write(columns_for("squared")) / "2.parquet")
    assert words in refusal(folders.fit, **LASSO).message


def test_a_file_that_changes_between_passes_ends_the_fit_and_its_threads(folders):
    table, threads = folders.write(columns_for("poisson")), threading.active_count()

    class Rewriting(Pickling):
        def spread(self, *arguments):
            if self.calls == 6:
                pq.write_table(pa.table(columns_for("poisson", rows=9)), table / "1.parquet")
            return super().spread(*arguments)

    assert "changed during the fit" in refusal(folders.fit, loss="poisson", monitor=Rewriting(), **LASSO).message
    assert threading.active_count() == threads


@pytest.mark.parametrize(
    ("data", "options", "field"),
    [
        ({}, {"loss": "huber"}, "loss"),
        ({}, {"loss": "logistic"}, "data.target"),
        ({}, {"loss": "poisson"}, "data.target"),
        ({}, {"loss": "poisson", "select": "bic"}, "select"),
        ({}, {"loss": "poisson", "relax": True}, "relax"),
        ({}, {"loss": "logistic", "validation": {"metric": "auc"}}, "validation.metric"),
        ({}, {"validation": {"metric": "mae"}}, "validation.metric"),
        ({}, {"validation": {"method": "loo"}}, "validation.method"),
        ({}, {"validation": {"fold_ids": [0, 1]}}, "validation.fold_ids"),
        ({}, {"validation": {"folds": 101}}, "validation.folds"),
        ({}, {"penalty": "ridge", "select": "evidence"}, "select"),
        ({}, {"penalty": "ridge", "posterior": True}, "posterior"),
        ({}, {"training": {}}, "training"),
        ({}, {"test": {"parquet_folder": "table"}}, "test.parquet_folder"),
        ({}, {"limits": {"max_parquet_files": 2}}, FIELD),
        ({}, {"limits": {"max_memory_bytes": 2**24}}, FIELD),
        ({"time_column": "a"}, {}, "data.time_column"),
        ({"weight_column": "a"}, {}, "data.weight_column"),
        ({"fold_column": "a"}, {}, "data.fold_column"),
        ({"weights": [1]}, {}, "data.weights"),
        ({"dataset_id": "a"}, {}, FIELD),
    ],
    ids=str,
)
def test_what_cannot_be_streamed_is_refused_by_name(folders, data, options, field):
    folders.write(columns_for("squared"))
    assert refusal(folders.fit, data, **LASSO | options).field == field


def test_every_other_penalty_is_refused_with_those_that_work(folders):
    working = {"none", "ridge", "lasso", "elastic_net", "group_lasso", "sparse_group_lasso", "slope"}
    for penalty in METHODS.keys() - working:
        error = refusal(folders.fit, penalty=penalty)
        assert error.field == "penalty"
        assert f"`{penalty}`" in error.message
        assert "lasso" in error.message


def test_a_class_in_one_fold_is_refused(folders):
    folders.write(columns_for("logistic") | {"y": np.arange(1200) == 900})
    assert "too rare" in refusal(folders.fit, **LASSO).message


def test_a_folder_is_not_predicted_on(folders):
    folders.write(columns_for("squared"))
    assert refusal(predict, folders.fit(**LASSO)["model"], {"parquet_folder": "table"}).field == FIELD


def test_a_job_is_checked_without_a_pass(folders):
    folders.write(columns_for("squared"))
    context = Context(Limits(parquet_root=str(folders.root)), monitor := Pickling())
    good, bad = (encode({"data": {"parquet_folder": "table", "target": name}} | LASSO) for name in "yz")
    assert service.work.fit.check(good, context) == []
    assert refusal(service.work.fit.check, bad, context).field == "data.target"
    assert monitor.calls == 0
