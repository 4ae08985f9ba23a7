"""A dataset's folder: a versioned manifest, and .npy files that are mapped into memory."""

import mmap
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import orjson
from numpy.lib import format as npy
from numpy.typing import NDArray
from scipy.sparse import csr_array

from service.datasets.arrays import Arrays
from service.datasets.observations import Categories
from service.datasets.table import Column, Table
from service.work.context import Context
from solvers.errors import ProblemError

FORMAT_VERSION = 1
_MANIFEST = "manifest.json"
_DATASET_ID = re.compile(r"[A-Za-z0-9_-]{1,128}")
_NUMBERS = ("y", "weights", "offset", "y_matrix", "x_unlabelled")
_CATEGORIES = ("labels", "tasks")
_COLUMN_FACTS = ("name", "type", "missing", "levels", "fault", "note", "day_first")
# Linux can enter every page at once, which is cheaper than a fault for each during the first pass.
_MAP_FLAGS = mmap.MAP_SHARED | getattr(mmap, "MAP_POPULATE", 0)


def save_dataset(dataset: Arrays | Table, folder: Path) -> None:
    manifest = _save_arrays(dataset, folder) if isinstance(dataset, Arrays) else _save_table(dataset, folder)
    (folder / _MANIFEST).write_bytes(orjson.dumps({"format_version": FORMAT_VERSION, **manifest}))


def open_dataset(dataset_id: str, field: str, context: Context) -> Arrays | Table:
    with _manifest(dataset_id, field, context) as (manifest, folder):
        return _open_table(manifest, folder) if manifest["kind"] == "table" else _open_arrays(manifest, folder)


def holds_tasks(dataset_id: str, field: str, context: Context) -> bool:
    """Stored arrays can be of several tasks, with nothing in the request to say so."""
    with _manifest(dataset_id, field, context) as (manifest, _):
        return not {"y_matrix", "tasks"}.isdisjoint(manifest.get("parts", ()))


@contextmanager
def _manifest(dataset_id: str, field: str, context: Context) -> Iterator[tuple[dict[str, Any], Path]]:
    """With its folder, which may be deleted at any moment."""
    not_found = ProblemError(field, "There is no dataset with this id.", "dataset_not_found")
    if context.datasets is None or not _DATASET_ID.fullmatch(dataset_id):
        raise not_found
    folder = context.datasets / dataset_id
    context.fetch(folder)
    try:
        manifest = orjson.loads((folder / _MANIFEST).read_bytes())
        if manifest["format_version"] > FORMAT_VERSION:
            raise ProblemError(field, "A later release of regfit stored this dataset. Upgrade, or upload it again.")
        yield manifest, folder
    except (FileNotFoundError, NotADirectoryError):
        raise not_found from None


def _save_arrays(arrays: Arrays, folder: Path) -> dict[str, Any]:
    x = arrays.x
    parts = {"x": x} if isinstance(x, np.ndarray) else {"values": x.data, "indices": x.indices, "indptr": x.indptr}
    parts |= {name: values for name in _NUMBERS if (values := getattr(arrays, name)) is not None}
    categories = {name: found for name in _CATEGORIES if (found := getattr(arrays, name)) is not None}
    parts |= {name: found.codes for name, found in categories.items()}
    for name, values in parts.items():
        _write(folder / f"{name}.npy", values.shape, [values])
    return {
        "kind": "arrays",
        "shape": x.shape,
        "parts": list(parts),
        "feature_names": arrays.feature_names,
        "names": {name: found.names for name, found in categories.items()},
        "first_index": arrays.first_index,
    }


def _open_arrays(manifest: dict[str, Any], folder: Path) -> Arrays:
    parts = {name: _map(folder / f"{name}.npy") for name in manifest["parts"]}
    if "x" in parts:
        x = parts["x"]
    else:
        x = csr_array((parts["values"], parts["indices"], parts["indptr"]), tuple(manifest["shape"]))
        x.has_canonical_format = True
    fields: dict[str, Any] = {name: parts.get(name) for name in _NUMBERS}
    fields |= {name: Categories(names, parts[name]) for name, names in manifest["names"].items()}
    return Arrays(x, manifest["feature_names"], first_index=manifest["first_index"], **fields)


def _save_table(table: Table, folder: Path) -> dict[str, Any]:
    """All numbers share one file, a column after another, and all codes another."""
    columns = table.columns.values()
    for part in ("numbers", "codes"):
        if stack := [values for column in columns if (values := getattr(column, part)) is not None]:
            _write(folder / f"{part}.npy", (len(stack), table.rows), stack)
    return {
        "kind": "table",
        "rows": table.rows,
        "has_numbers": [column.numbers is not None for column in columns],
        "columns": [{fact: getattr(column, fact) for fact in _COLUMN_FACTS} for column in columns],
    }


def _open_table(manifest: dict[str, Any], folder: Path) -> Table:
    has_codes = [facts["levels"] is not None for facts in manifest["columns"]]
    numbers = iter(_map(folder / "numbers.npy") if any(manifest["has_numbers"]) else ())
    codes = iter(_map(folder / "codes.npy") if any(has_codes) else ())
    columns = {
        facts["name"]: Column(numbers=next(numbers) if numeric else None, codes=next(codes) if coded else None, **facts)
        for facts, numeric, coded in zip(manifest["columns"], manifest["has_numbers"], has_codes, strict=True)
    }
    return Table(manifest["rows"], columns)


def _write(path: Path, shape: tuple[int, ...], blocks: Sequence[NDArray[Any]]) -> None:
    """Not np.save, which needs the blocks joined, and reports a full disk without its error number."""
    with path.open("wb") as file:
        npy.write_array_header_1_0(file, {"descr": blocks[0].dtype.str, "fortran_order": False, "shape": shape})
        for block in blocks:
            file.write(np.ascontiguousarray(block).data)


def _map(path: Path) -> NDArray[Any]:
    with path.open("rb") as file:
        npy.read_magic(file)
        shape, _, dtype = npy.read_array_header_1_0(file)
        pages = mmap.mmap(file.fileno(), os.fstat(file.fileno()).st_size, _MAP_FLAGS, mmap.PROT_READ)
        return np.frombuffer(pages, dtype, offset=file.tell()).reshape(shape)
