import gzip
import io
import json
import mmap
import zipfile
from dataclasses import replace
from datetime import date, datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet
import pytest
import xlsxwriter
from scipy.sparse import random_array
from sklearn.datasets import dump_svmlight_file

from service.schemas.datasets import format_of
from solvers.errors import ProblemError
from solvers.monitor import Monitor
from tests.service.datasets.expect import codes, refused

COLUMNS = {
    "size": [0.123456789012345, None, 3.0, 4.0],
    "count": [1, 2, 3, 5],
    "city": ["Oslo", "None", None, "Oslo"],
    "sold": [True, False, False, True],
    "day": [date(2024, 1, day) for day in (4, 3, 2, 1)],
    "y": [1.5, 2.0, 3.0, 4.0],
}
ROWS = [list(COLUMNS), *zip(*COLUMNS.values(), strict=True)]


def written(write):
    file = io.BytesIO()
    write(file)
    return file.getvalue()


def npz(save=np.savez, **arrays):
    return written(lambda file: save(file, **arrays))


def parquet(columns):
    return written(lambda file: pyarrow.parquet.write_table(pa.table(columns), file, row_group_size=2**18))


def arrow(columns, new_writer=pa.ipc.new_file):
    table, file = pa.table(columns), io.BytesIO()
    with new_writer(file, table.schema, options=pa.ipc.IpcWriteOptions(compression="zstd")) as writer:
        writer.write_table(table, max_chunksize=max(3, len(table) // 10))
    return file.getvalue()


def xlsx(corner=(0, 0), far_cell=None, **sheets):
    file = io.BytesIO()
    with xlsxwriter.Workbook(file, {"default_date_format": "dd/mm/yyyy"}) as workbook:
        for name, rows in sheets.items():
            sheet = workbook.add_worksheet(name)
            for position, row in enumerate(rows):
                sheet.write_row(corner[0] + position, corner[1], row)
            if far_cell:
                sheet.write(far_cell, 1)
    return file.getvalue()


CSV = pd.DataFrame(COLUMNS).to_csv(index=False).encode()
TABLES = {
    "parquet": ("parquet", parquet(COLUMNS)),
    "pandas parquet": ("parquet", pd.DataFrame(COLUMNS, [7, 2, 9, 3]).astype({"city": "category"}).to_parquet()),
    "arrow file": ("arrow", arrow(COLUMNS)),
    "arrow stream": ("arrow", arrow(COLUMNS, pa.ipc.new_stream)),
    "xlsx": ("xlsx", xlsx(data=ROWS)),
    "xlsx with a title": ("xlsx", xlsx((2, 1), data=[["Sales"], [], *ROWS[:3], [], *ROWS[3:], ["Total", 11]])),
    "xlsx with notes": ("xlsx", xlsx(notes=[["Read me"]], data=ROWS, blank=[])),
}
FILES = [*TABLES.values(), ("csv", CSV), ("npz", npz(x=np.eye(3), y=[1, 2, 3])), ("svmlight", b"1 1:2 3:4\n0 2:1\n")]


@pytest.mark.parametrize("name", TABLES)
def test_every_table_format_gives_the_same_features(loader, name):
    loader.upload(CSV)
    expected = loader.train(target="y", time_column="day")
    file_format, content = TABLES[name]
    assert loader.upload(content).format == file_format
    found = loader.train(target="y", time_column="day")
    assert found.feature_names == ["size", "count", "city=None", "city=Oslo", "city=(missing)", "sold"]
    assert found.x[0, 0] == 0.123456789012345
    for part in ("x", "y", "times"):
        np.testing.assert_array_equal(getattr(found, part), getattr(expected, part))


@pytest.mark.parametrize("write", [parquet, arrow])
def test_less_usual_arrow_types(loader, write):
    columns = {
        "price": [Decimal("1.10"), Decimal("2.25")],
        "at": pa.array([datetime(2024, 1, 2, 12), datetime(2024, 1, 2)], pa.timestamp("ns", "Europe/Oslo")),
        "key": [2**62 + 1, 2**62 + 2],
        "tags": [[1], [2]],
        "y": pa.array([1, 2], pa.float32()),
    }
    assert "'tags'" in loader.upload(write(columns)).warnings[0].message
    found = loader.train(target="y", time_column="at", id_column="key")
    assert (found.x.tolist(), np.diff(found.times).tolist()) == ([[1.1], [2.25]], [-0.5])
    assert found.ids == [str(key) for key in columns["key"]]


def test_two_tables_in_a_workbook_are_ambiguous(loader):
    content = xlsx(first=ROWS, second=ROWS[:3])
    with refused("sheet", "'first', 'second'"):
        loader.upload(content)
    assert loader.upload(content, sheet="second").rows == 2
    with refused("sheet", "'first', 'second'"):
        loader.upload(content, sheet="third")


def test_excel_numbers_among_text_with_decimal_commas(loader):
    loader.upload(xlsx(data=[["a", "y"], ["1,5", 1.234], [2, 2], ["?", 3]]))
    found = loader.train(target="y")
    assert (found.x.tolist(), found.y.tolist()) == ([[1.5], [2], [1.75]], [1.234, 2, 3])


def test_an_npz_reaches_the_solver_as_a_read_only_map(loader):
    x = np.asfortranarray(np.arange(6, dtype=">i2").reshape(3, 2))
    described = loader.upload(npz(x=x, y=[[1], [2], [3]], weights=[1, 0, 2], feature_names=["a", "b"], other=[1]))
    assert [column.name for column in described.columns] == ["a", "b", "y"]
    assert codes(described.warnings) == ["arrays_ignored"]
    found = loader.train()
    np.testing.assert_array_equal(found.x, x.astype(float), strict=True)
    assert (found.x.flags.c_contiguous, found.x.flags.aligned, found.x.flags.writeable) == (True, True, False)
    assert isinstance(found.x.base.base.obj, mmap.mmap)
    assert (found.y.tolist(), found.weights.tolist(), found.feature_names) == ([1, 2, 3], [1, 0, 2], ["a", "b"])
    for option, value in (("target", "y"), ("y", [1, 2, 3])):
        with refused(f"data.{option}", "ignored"):
            loader.train(**{option: value})


def test_an_npz_may_hold_labels_or_no_target(loader):
    loader.upload(npz(x=np.eye(2), y=["b", "a"]))
    labels = loader.train().labels
    assert (labels.names, labels.codes.tolist()) == (["a", "b"], [1, 0])
    loader.upload(npz(X=np.eye(2)))
    assert loader.match().x.tolist() == [[1, 0], [0, 1]]
    with refused("data.y"):
        loader.train()


@pytest.mark.parametrize(
    ("arrays", "field", "words"),
    [
        ({"a": [[1]]}, "body", "named x"),
        ({"x": np.array([[{}]])}, "body.x", "pickles"),
        ({"x": [[1, 2], [3, np.nan]]}, "body.x", "Row 1, column 1"),
        ({"x": [1, 2]}, "body.x", "rows and columns"),
        ({"x": [[1j]]}, "body.x", "real numbers"),
        ({"x": [[1]], "y": [1, 2]}, "body.y", "2 values for 1 rows"),
        ({"x": [[1]], "y": [np.inf]}, "body.y", "Row 0"),
    ],
)
def test_a_bad_npz_is_refused_at_upload(loader, arrays, field, words):
    with refused(field, words):
        loader.upload(npz(**arrays))


def test_an_npz_whose_header_claims_a_huge_array(loader):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive, archive.open("x.npy", "w") as member:
        np.lib.format.write_array_header_1_0(member, {"descr": "<f8", "fortran_order": False, "shape": (10**8, 10**8)})
    with refused("body.x", "damaged"):
        loader.upload(file.getvalue())


@pytest.mark.parametrize("zero_based", [True, False])
def test_svmlight_agrees_with_scikit_learn_and_stays_sparse(loader, zero_based):
    x, y = random_array((40, 9), density=0.2, rng=0).toarray().round(6), np.arange(40.0) - 5
    content = written(lambda file: dump_svmlight_file(x, y, file, zero_based=zero_based, comment="made up"))
    loader.upload(gzip.compress(content), format="svmlight")
    found = loader.train()
    np.testing.assert_array_equal(found.x.toarray(), x)
    np.testing.assert_array_equal(found.y, y)


def test_later_svmlight_rows_take_the_width_and_first_index_of_training(loader):
    loader.upload("+1 qid:3 0:1 2:3 # a comment\r\n\r\n-1 qid:3 1:2\r\n")
    assert loader.train().x.toarray().tolist() == [[1, 0, 3], [0, 2, 0]]
    loader.upload("0 1:5\n")
    assert loader.match().x.toarray().tolist() == [[0, 5, 0]]
    loader.upload("0 2:5 7:1\n")
    later = loader.match()
    assert (later.x.toarray().tolist(), codes(later.notices)) == ([[0, 0, 5]], ["unseen_features"])


@pytest.mark.parametrize("line", ["1,2 1:3", "1 1:x", "1 -1:2", "1 2", "1 1:nan"])
def test_a_bad_svmlight_line_is_named(loader, line):
    with refused("body", "Line 3"):
        loader.upload(f"1 1:2\n\n{line}\n", format="svmlight")


@pytest.mark.parametrize(
    "make",
    [
        lambda: gzip.compress(b"a,y\n" + b"0,0\n" * 10**6),
        lambda: npz(np.savez_compressed, x=np.zeros((1000, 1000))),
        lambda: parquet({"a": np.zeros(10**6)}),
        lambda: arrow({"a": np.zeros(10**6)}),
        lambda: xlsx(data=[[f"{row}" + "a" * 30_000] for row in range(100)]),
    ],
    ids=["gzip", "npz", "parquet", "arrow", "xlsx"],
)
@pytest.mark.parametrize("limit", ["max_decompressed_bytes", "max_memory_bytes"])
def test_a_small_file_that_expands_past_a_limit(loader, make, limit):
    content = make()
    assert len(content) < 10**5
    loader.limit(**{limit: 10**6})
    with refused("body", f"REGFIT_{limit.upper()}", code="limit_exceeded"):
        loader.upload(content)


@pytest.mark.parametrize("compression", ["zstd", "lz4"])
def test_one_huge_arrow_batch_is_refused_before_it_is_expanded(loader, compression):
    table, file = pa.table({"a": np.zeros(10**6)}), io.BytesIO()
    with pa.ipc.new_stream(file, table.schema, options=pa.ipc.IpcWriteOptions(compression=compression)) as writer:
        writer.write_table(table)
    loader.limit(max_decompressed_bytes=10**6)
    allocated = pa.default_memory_pool().total_bytes_allocated()
    with refused("body", code="limit_exceeded"):
        loader.upload(file.getvalue())
    assert pa.default_memory_pool().total_bytes_allocated() - allocated < 10**6


def test_a_sheet_with_one_cell_in_the_far_corner(loader):
    with refused("body", "REGFIT_MAX_MEMORY_BYTES"):
        loader.upload(xlsx(far_cell="XFD1048576", data=ROWS))


@pytest.mark.parametrize(("file_format", "content"), FILES, ids=[*TABLES, "csv", "npz", "svmlight"])
def test_a_damaged_file_is_read_or_refused_but_never_crashes(loader, file_format, content):
    random = np.random.default_rng(0)
    damaged = [b"", content[: len(content) // 2], *(other for _, other in FILES)]
    for position, byte in random.integers([len(content), 256], size=(40, 2)).tolist():
        damaged.append(content[:position] + bytes([byte]) + content[position + 1 :])
    outcomes = set()
    for variant in damaged:
        try:
            outcomes.add(loader.upload(variant, format=file_format).rows > 0)
        except ProblemError:
            outcomes.add("refused")
    assert outcomes == {True, "refused"}


def test_an_option_of_another_format_is_refused(loader):
    with refused("delimiter", "ignored"):
        loader.upload(parquet(COLUMNS), delimiter="tab")


def test_the_content_type_names_the_format():
    assert (format_of("Text/CSV; charset=utf-8"), format_of("application/octet-stream")) == ("csv", None)


@pytest.mark.parametrize(("file_format", "content"), FILES, ids=[*TABLES, "csv", "npz", "svmlight"])
def test_the_monitor_can_stop_an_upload(loader, file_format, content):
    class Stopping(Monitor):
        def checkpoint(self):
            raise InterruptedError(4, "stop")

    loader.context = replace(loader.context, monitor=Stopping())
    with pytest.raises(InterruptedError):
        loader.upload(content, format=file_format)


def test_a_dataset_id_cannot_leave_the_callers_folder(loader):
    loader.upload(CSV)
    stored = loader.context.datasets
    loader.context = replace(loader.context, datasets=stored / "other")
    loader.context.datasets.mkdir()
    for dataset_id in ("1", "../1", str(stored / "1"), "..", "", "a\0", "a" * 5000):
        with refused("data.dataset_id", code="dataset_not_found"):
            loader.train(dataset_id=dataset_id, target="y")


def test_stored_datasets_carry_a_format_version(loader):
    loader.upload(CSV)
    manifest = loader.context.datasets / "1" / "manifest.json"
    stored = json.loads(manifest.read_text())
    assert stored["format_version"] == 1
    manifest.write_text(json.dumps(stored | {"format_version": 2}))
    with refused("data.dataset_id", "later release"):
        loader.train(target="y")
