"""Where the benchmark's data comes from."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse, special
from sklearn.datasets import load_diabetes

from benchmarks.problem import CLASS_COUNT


@dataclass(frozen=True)
class Sample:
    x: Any
    y: np.ndarray
    true_features: frozenset[int] = frozenset()


@dataclass(frozen=True)
class Synthetic:
    """Columns of unequal means and scales, a few of which drive the target."""

    rows: int
    columns: int
    # Between neighbouring columns.
    correlation: float = 0.0
    # Non-zeros in a row; 0 for a dense matrix.
    per_row: int = 0
    true_count: int = 20
    signal_to_noise: float = 3.0

    def draw(self, loss: str, group_size: int, seed: int) -> Sample:
        random = np.random.default_rng(seed)
        x = self._sparse_columns(random) if self.per_row else self._dense_columns(random)
        # Rare columns carry too little signal to find, so the true ones of sparse data are among the common.
        candidates = min(self.columns, 10 * self.true_count) if self.per_row else self.columns
        starts = random.choice(candidates // group_size, self.true_count // group_size, replace=False) * group_size
        features = (starts[:, None] + np.arange(group_size)).ravel()
        drivers = x[:, features].toarray() if self.per_row else x[:, features]
        shape = (len(features), CLASS_COUNT if loss == "multinomial" else 1)
        effects = random.choice([-1, 1], shape) * random.uniform(0.5, 1.5, shape)
        signal = (drivers - drivers.mean(axis=0)) / drivers.std(axis=0) @ effects
        return Sample(x, self._target(signal / signal.std(), loss, random), frozenset(features.tolist()))

    def _dense_columns(self, random: np.random.Generator) -> np.ndarray:
        columns = random.standard_normal((self.columns, self.rows))
        if self.correlation:
            for j in range(1, self.columns):
                columns[j] = self.correlation * columns[j - 1] + np.sqrt(1 - self.correlation**2) * columns[j]
        columns *= random.uniform(0.5, 3, (self.columns, 1))
        columns += random.uniform(-2, 2, (self.columns, 1))
        return np.ascontiguousarray(columns.T)

    def _sparse_columns(self, random: np.random.Generator) -> sparse.csr_array:
        """Like words in documents, the first columns are common and most are rare."""
        count = self.rows * self.per_row
        rows = np.repeat(np.arange(self.rows, dtype=np.int32), self.per_row)
        columns = (self.columns * random.random(count) ** 2).astype(np.int32)
        values = random.integers(1, 17, count) / 8
        return sparse.csr_array((values, (rows, columns)), shape=(self.rows, self.columns))

    def _target(self, signal: np.ndarray, loss: str, random: np.random.Generator) -> np.ndarray:
        strong = np.sqrt(self.signal_to_noise) * signal
        match loss:
            case "multinomial":
                return np.argmax(strong + random.gumbel(size=signal.shape), axis=1).astype(float)
            case "logistic" | "hinge":
                return (random.random(self.rows) < special.expit(strong[:, 0])).astype(float)
            case "poisson":
                return random.poisson(np.exp(0.5 + 0.5 * signal[:, 0])).astype(float)
            case "absolute" | "quantile":
                return 1 + strong[:, 0] + random.standard_t(3, self.rows)
        return 1 + strong[:, 0] + random.standard_normal(self.rows)


@dataclass(frozen=True)
class Diabetes:
    """scikit-learn's table of 442 x 10, in raw units."""

    def read(self) -> Sample:
        return Sample(*load_diabetes(return_X_y=True, scaled=False))


@dataclass(frozen=True)
class RealFile:
    """A table in the folder given by `--data`."""

    name: str
    target: str
    exclude: tuple[str, ...] = ()

    def read(self, folder: Path) -> Sample:
        table = pd.read_csv(folder / self.name)
        x = table.drop(columns=[self.target, *self.exclude]).to_numpy(float)
        return Sample(np.ascontiguousarray(x), table[self.target].to_numpy(float))
