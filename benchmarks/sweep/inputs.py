"""The sweep's data. Each input has a numeric target, from which the other kinds of target are made."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from scipy import signal, sparse

_DRIVERS = 8
_REAL_FILES: dict[str, tuple[str, tuple[str, ...], str]] = {
    # The target, the columns to leave out, and the separator.
    "prostate.csv": ("lpsa", ("train",), ","),
    "saheart.csv": ("chd", (), ","),
    "diabetes.csv": ("y", (), ","),
    "hitters.csv": ("Salary", ("Player",), ","),
    "birthwt_grouped.csv": ("bwt", ("low",), ","),
    "stackloss.csv": ("stack.loss", (), ","),
    "nist_longley.csv": ("y", (), ","),
    "winequality-red.csv": ("quality", (), ";"),
    "gasoline.csv": ("octane", (), ","),
    "leukemia.csv.gz": ("aml", ("train",), ","),
    "riboflavin.csv.gz": ("y", (), ","),
    "ames.csv": ("SalePrice", ("Order", "PID"), ","),
    "school.csv": ("score", ("school",), ","),
    "diamonds.csv.gz": ("price", (), ","),
}


@dataclass(frozen=True)
class Input:
    # An array, a CSR array or a table; None for a signal.
    x: Any
    y: np.ndarray

    def features(self, rows: slice = slice(None)) -> dict[str, Any]:
        """The part of a request's `data` that holds no target."""
        if self.x is None:
            return {}
        x = self.x[rows]
        if isinstance(x, pl.DataFrame):
            return {"records": x.to_dicts()}
        if sparse.issparse(x):
            return {"x_sparse": {"columns": x.shape[1], "indptr": x.indptr, "indices": x.indices, "values": x.data}}
        return {"x": np.ascontiguousarray(x)}


def correlated(rows: int, columns: int, correlation: float = 0.3) -> Input:
    noise = np.random.default_rng(1).standard_normal((rows, columns))
    noise[:, 1:] *= np.sqrt(1 - correlation**2)
    return _with_target(signal.lfilter([1], [1, -correlation], noise))


def scattered(rows: int, columns: int, per_row: int) -> Input:
    """Like words in documents, the first columns are common and most are rare."""
    random, count = np.random.default_rng(1), rows * per_row
    cells = np.repeat(np.arange(rows), per_row), (columns * random.random(count) ** 3).astype(int)
    return _with_target(sparse.csr_array((random.random(count), cells), shape=(rows, columns)))


def _badly_scaled() -> Input:
    random = np.random.default_rng(2)
    return _with_target(correlated(400, 20).x * 10.0 ** random.integers(-5, 6, 20) + 10.0 ** random.integers(-3, 3, 20))


def _many_levels() -> Input:
    random, numbers = np.random.default_rng(3), correlated(1000, 4)
    table, y = pl.from_numpy(numbers.x, orient="row"), numbers.y
    for count in (5, 30, 200):
        codes = (count * random.random(len(y)) ** 2).astype(int)
        table = table.with_columns(pl.Series(f"text_{count}", [f"level {code}" for code in codes]))
        y = y + random.normal(0, 0.5, count)[codes]
    return Input(table, y)


def _steps() -> Input:
    random = np.random.default_rng(5)
    levels = np.cumsum(random.standard_normal(20_000) * (random.random(20_000) < 0.005))
    return Input(None, 1e6 + levels + 0.3 * random.standard_t(3, len(levels)))


def _with_target(x: Any) -> Input:
    random = np.random.default_rng(4)
    drivers = x[:, :_DRIVERS].toarray() if sparse.issparse(x) else x[:, :_DRIVERS]
    mean = (drivers - drivers.mean(axis=0)) / drivers.std(axis=0) @ random.standard_normal(drivers.shape[1])
    return Input(x, mean / mean.std() + 0.6 * random.standard_t(5, len(mean)))


def _real(file: Path, target: str, exclude: tuple[str, ...], separator: str) -> Input:
    table = pl.read_csv(file, separator=separator, null_values="NA", infer_schema_length=None).drop_nulls(target)
    return Input(table.drop(target, *exclude), table[target].to_numpy().astype(float))


def inputs(folder: Path | None) -> dict[str, Callable[[], Input]]:
    made: dict[str, Callable[[], Input]] = {
        "small": partial(correlated, 60, 8),
        "tall": partial(correlated, 20_000, 25),
        "wide": partial(correlated, 80, 1200, 0.8),
        "square": partial(correlated, 320, 300),
        "sparse": partial(scattered, 800, 2000, 15),
        "collinear": partial(correlated, 400, 40, 0.99999),
        "scaled": _badly_scaled,
        "duplicates": lambda: _with_target(np.tile(correlated(150, 12).x, 3)),
        "levels": _many_levels,
        "steps": _steps,
        "ramp": lambda: Input(None, np.linspace(0, 1, 20_000)),
    }
    if folder:
        made |= {name.partition(".")[0]: partial(_real, folder / name, *how) for name, how in _REAL_FILES.items()}
    return made
