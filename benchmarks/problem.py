"""One fitting problem, and a solution to it, in forms that every peer's process can read."""

import json
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

CLASS_COUNT = 4
SLOPE_FDR = 0.1


@dataclass(frozen=True)
class Problem:
    """Raw columns, to be standardised and fitted with an intercept. Lambdas are regfit's, largest first."""

    x: Any
    y: np.ndarray
    # One NaN for the best subset, which has no lambda.
    lambdas: np.ndarray
    # Each row's fold; empty without k-fold validation.
    folds: np.ndarray
    loss: str
    penalty: str
    alpha: float
    quantile: float
    group_size: int

    @property
    def shape(self) -> tuple[int, ...]:
        return self.x.shape

    @property
    def is_tall(self) -> bool:
        return bool(self.x.shape[0] > self.x.shape[1])

    @property
    def outputs(self) -> int:
        return CLASS_COUNT if self.loss == "multinomial" else 1

    def splits(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """Each fold's training rows and held-out rows."""
        return [(np.flatnonzero(self.folds != k), np.flatnonzero(self.folds == k)) for k in np.unique(self.folds)]

    def save(self, folder: Path) -> None:
        """Writes plain doubles, by column, which is the layout that the peers prefer."""
        arrays = {"y": self.y, "lambdas": self.lambdas, "folds": self.folds}
        if sparse.issparse(self.x):
            columns = self.x.tocsc()
            arrays |= {"x": columns.data, "indices": columns.indices, "indptr": columns.indptr}
        else:
            arrays["x"] = self.x.T
        for name, array in arrays.items():
            np.ascontiguousarray(array, dtype=float).tofile(folder / name)
        options = {field.name: getattr(self, field.name) for field in fields(self) if field.name not in arrays}
        (folder / "problem.json").write_text(json.dumps({"shape": self.x.shape, **options}))

    @classmethod
    def load(cls, folder: Path) -> "Problem":
        """Reads a dense problem; only glmnet is given sparse ones."""
        options = json.loads((folder / "problem.json").read_text())
        arrays = {name: np.fromfile(folder / name) for name in ("x", "y", "lambdas", "folds")}
        arrays["x"] = arrays["x"].reshape(options.pop("shape"), order="F")
        return cls(**arrays, **options)


class Arrays(dict[str, np.ndarray]):
    """The problem of a `CustomCase`."""

    FILE_NAME = "arrays.npz"

    @property
    def shape(self) -> tuple[int, ...]:
        return next(iter(self.values())).shape

    def save(self, folder: Path) -> None:
        np.savez(folder / self.FILE_NAME, **self)

    @classmethod
    def load(cls, folder: Path) -> "Arrays":
        return cls(np.load(folder / cls.FILE_NAME))


def solution_entries(intercepts: Any, coefficients: Any, first: int = 0) -> np.ndarray:
    """Models, from the one at lambda number `first` on, as rows of (model, column, value).

    A model's number is its lambda's position x outputs + its output. Column 0, the intercept, is always listed.
    """
    nonzero = sparse.coo_array(coefficients)
    count = nonzero.shape[0]
    return np.vstack(
        [
            np.column_stack([first + np.arange(count), np.zeros(count), intercepts]),
            np.column_stack([first + nonzero.row, nonzero.col + 1, nonzero.data]),
        ]
    )
