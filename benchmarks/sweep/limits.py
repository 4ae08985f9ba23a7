"""Requests just past each limit, sent to a server whose processes may take little more memory than they have."""

import gzip
from collections.abc import Iterator
from math import isqrt
from typing import Any, NamedTuple

import numpy as np
import psutil

from benchmarks.report import Row, duration
from benchmarks.server import regfit_server
from benchmarks.sweep.callers import encoded, message_of, post
from benchmarks.sweep.inputs import correlated, scattered
from service.limits import GIBIBYTE, MEBIBYTE, Limits
from solvers.methods.base import LARGEST_SQUARE

COLUMNS = ("Limit", "Status", "Time", "Message")
_HEADROOM = GIBIBYTE
# These take too long to reach at their defaults.
_LOWERED = {"max_decompressed_bytes": 64 * MEBIBYTE, "max_run_seconds": 10}


class _Excess(NamedTuple):
    # What the message must name.
    limit: str
    body: bytes
    path: str = "/v1/fit"
    announced: int | None = None


def rows() -> Iterator[Row]:
    with regfit_server(**{f"REGFIT_{name.upper()}": str(value) for name, value in _LOWERED.items()}) as server:
        parent = psutil.Process(server.pid)
        for process in (parent, *parent.children(recursive=True)):
            process.rlimit(psutil.RLIMIT_DATA, (process.memory_info().data + _HEADROOM,) * 2)
        for excess in _excesses(Limits(**_LOWERED)):
            seconds, status, reply = post(server, excess.path, excess.body, excess.announced)
            message = message_of(reply) if status >= 400 else ""
            is_fault = status not in (413, 422) or excess.limit not in message
            yield Row(
                (excess.limit, f"**{status}**" if is_fault else str(status), duration(seconds), message), is_fault
            )


def _excesses(limits: Limits) -> Iterator[_Excess]:
    upload = "/v1/datasets?format=csv"
    yield _Excess("REGFIT_MAX_BODY_BYTES", b"", announced=limits.max_body_bytes + 1)
    yield _Excess("REGFIT_MAX_UPLOAD_BYTES", b"", upload, limits.max_upload_bytes + 1)
    table = b"x,y\n" + b"1,2\n" * (limits.max_decompressed_bytes // 4)
    yield _Excess("REGFIT_MAX_DECOMPRESSED_BYTES", gzip.compress(table, 1), upload)
    depth = limits.max_json_depth - 3
    nested = b"[" * depth + b"]" * depth
    yield _Excess("REGFIT_MAX_JSON_DEPTH", b'{"penalty": "lasso", "data": {"records": [{"x": %s}]}}' % nested)
    yield _Excess("REGFIT_MAX_PATH_LENGTH", _fit(20, 2, path_length=limits.max_path_length + 1))
    yield _Excess("REGFIT_MAX_FOLDS", _fit(limits.max_folds + 1, 2, validation={"method": "loo"}))
    folds = {"folds": limits.max_fits // limits.max_path_length}
    yield _Excess("REGFIT_MAX_FITS", _fit(folds["folds"], 2, validation=folds, path_length=limits.max_path_length))
    yield _Excess("REGFIT_MAX_REPLY_BYTES", _fit(20, limits.max_reply_bytes // 48 + 1))
    side = isqrt(limits.max_memory_bytes // 48) + 1
    yield _Excess("REGFIT_MAX_MEMORY_BYTES", _fit(side, side, penalty="total_variation"))
    for penalty in ("tikhonov", "fused_lasso", "potts"):
        yield _Excess(f"{LARGEST_SQUARE:,}", _fit(20, LARGEST_SQUARE + 1, penalty=penalty))
    slow = correlated(1000, 100)
    request = {"data": {**slow.features(), "y": slow.y}, "validation": {"method": "loo"}}
    yield _Excess("REGFIT_MAX_RUN_SECONDS", encoded({**request, "penalty": "lasso", "loss": "absolute"}))


def _fit(rows: int, columns: int, **options: Any) -> bytes:
    """Sparse data, so that a small body can ask for a great deal."""
    data = scattered(rows, min(columns, 10), 10).features()
    data["x_sparse"]["columns"] = columns
    return encoded({"data": {**data, "y": np.sin(np.arange(rows))}, "penalty": "lasso", **options})
