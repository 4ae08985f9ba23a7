"""NumPy's zip of arrays."""

import zipfile
from pathlib import Path
from typing import Any

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from service.datasets.arrays import Arrays, check_arrays
from service.datasets.budget import check_decompressed, reserve_memory
from service.datasets.checks import listed
from service.datasets.levels import categorise
from service.work.context import Context
from solvers.errors import Notice, ProblemError

_MATRICES = ("x", "y_matrix", "x_unlabelled")
_KNOWN = (*_MATRICES, "y", "weights", "offset", "task_ids", "feature_names")
_BYTES_PER_TEXT = 72


def read_npz(upload: Path, context: Context, notices: list[Notice]) -> Arrays:
    found = _read_members(upload, context, notices)
    held = sum(
        array.nbytes + array.size * (_BYTES_PER_TEXT if array.dtype.kind in "US" else 8)
        for array in found.values()
        if array.dtype != np.float64 or not array.flags.c_contiguous
    )
    reserve_memory(held + sum(array.nbytes for array in found.values()), "Converting the arrays", "body", context)
    context.monitor.checkpoint()
    if "y" in found and found["y"].ndim == 2 and found["y"].shape[1] > 1 and "y_matrix" not in found:
        found["y_matrix"] = found.pop("y")
    fields: dict[str, Any] = {}
    if "y" in found and found["y"].dtype.kind in "USb":
        fields["labels"] = categorise(_texts(found.pop("y"), "y"))
    if "task_ids" in found:
        fields["tasks"] = categorise(_texts(found.pop("task_ids"), "task_ids"))
    if "feature_names" in found:
        fields["feature_names"] = _texts(found.pop("feature_names"), "feature_names")
    fields |= {name: _numbers(array, name) for name, array in found.items()}
    if "x" not in fields:
        fields["x"] = np.empty((len(fields["labels"].codes if "labels" in fields else fields.get("y", ())), 0))
    arrays = Arrays(**fields)
    check_arrays(arrays, "body")
    return arrays


def _read_members(upload: Path, context: Context, notices: list[Notice]) -> dict[str, NDArray[Any]]:
    with zipfile.ZipFile(upload) as archive:
        members = {member.filename.removesuffix(".npy"): member for member in archive.infolist()}
        if "X" in members and "x" not in members:
            members["x"] = members.pop("X")
        if "x" not in members and not {"y"} <= members.keys() <= {"y", "weights"}:
            message = f"An npz needs an array named x, as from np.savez(file, x=x, y=y). It has {listed([*members])}."
            raise ProblemError("body", message)
        if others := [name for name in members if name not in _KNOWN]:
            notices.append(Notice("arrays_ignored", f"Only {listed(_KNOWN)} are read, not {listed(others)}."))
        members = {name: member for name, member in members.items() if name in _KNOWN}
        # zipfile stops at the size that a member declares.
        size = sum(member.file_size for member in members.values())
        check_decompressed(size, context)
        reserve_memory(size, "Reading the arrays", "body", context)
        found = {}
        for name, member in members.items():
            with archive.open(member) as file:
                try:
                    found[name] = npy.read_array(file, allow_pickle=False)
                except (ValueError, MemoryError, OverflowError):
                    message = "The array is damaged, or holds Python objects: pickles are never read."
                    raise ProblemError(f"body.{name}", message) from None
        return found


def _shaped(array: NDArray[Any], name: str) -> NDArray[Any]:
    if name not in _MATRICES and array.ndim == 2 and array.shape[1] == 1:
        return array[:, 0]
    if array.ndim != (2 if name in _MATRICES else 1):
        wanted = "rows and columns" if name in _MATRICES else "one dimension"
        raise ProblemError(f"body.{name}", f"The array must have {wanted}, but its shape is {array.shape}.")
    return array


def _numbers(array: NDArray[Any], name: str) -> NDArray[np.float64]:
    if array.dtype.kind not in "fiub":
        raise ProblemError(f"body.{name}", f"The array must hold real numbers, not {array.dtype.name}.")
    with np.errstate(over="ignore", invalid="ignore"):
        return np.ascontiguousarray(_shaped(array, name), np.float64)


def _texts(array: NDArray[Any], name: str) -> list[str]:
    array = _shaped(array, name)
    if array.dtype.kind == "b":
        array = np.where(array, "true", "false")
    if array.dtype.kind in "iu":
        array = array.astype(str)
    if array.dtype.kind not in "US":
        raise ProblemError(f"body.{name}", f"The array must hold text, not {array.dtype.name}.")
    # By way of UTF-8, which refuses code points that could not be stored.
    encoded = array if array.dtype.kind == "S" else np.strings.encode(array, "utf-8")
    return [text.decode() for text in encoded.tolist()]
