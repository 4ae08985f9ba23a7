"""Tables, written as folders of Parquet files."""

import pickle
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from scipy.special import expit

from service.limits import Limits
from service.work.context import Context
from solvers.monitor import Monitor
from tests.fitting.calls import fit

FEATURES = ["a", "b", "c", "d", "e"]


def columns_for(loss, rows=1200, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, 5)) + 0.7 * rng.normal(size=(rows, 1))
    eta = x @ [0.6, -0.4, 0.2, 0, 0] + 0.3
    y = {
        "squared": eta + rng.normal(size=rows),
        "logistic": np.where(rng.random(rows) < expit(eta), "yes", "no"),
        "poisson": rng.poisson(np.exp(eta)),
    }[loss]
    x = x * [1, 100, 0.01, 1, 1] + [0, 500, 0, -3, 0]
    return dict(zip(FEATURES, x.T, strict=True)) | {"y": y, "fold": rng.integers(4, size=rows)}


class Pickling(Monitor):
    """Passes work and outcomes through pickles, as an engine on several machines does, and counts the passes."""

    def __init__(self):
        self.calls, self.bytes = 0, 0

    def spread(self, function, items, local_map=map, arrived=None):
        if not isinstance(function, partial):
            # The folds of the solve, which read nothing.
            return super().spread(function, items, local_map)
        outcomes = pickle.dumps(list(local_map(*pickle.loads(pickle.dumps((function, items))))))
        self.calls, self.bytes = self.calls + 1, self.bytes + len(outcomes)
        return pickle.loads(outcomes)


class Folders:
    def __init__(self, root):
        self.root = root
        root.mkdir()

    def write(self, columns, name="table", files=3):
        table, folder = pa.table(columns), self.root / name
        folder.mkdir(parents=True)
        size = -(-len(table) // files)
        for file in range(files):
            pq.write_table(table.slice(file * size, size), folder / f"{file}.parquet", row_group_size=size // 2 + 1)
        return folder

    def fit(self, data=None, *, monitor=None, limits=None, **options):
        context = Context(Limits(parquet_root=str(self.root), **limits or {}), monitor or Pickling())
        return fit({"parquet_folder": "table", "target": "y"} | (data or {}), context=context, **options)

    def both(self, columns, data=None, **options):
        """The fit to a folder, and the same in memory."""
        self.write(columns)
        data = {"target": "y", "fold_column": "fold" if "fold" in columns else None} | (data or {})
        return self.fit(data, **options), fit({"records": records_of(columns)} | data, **options)


def records_of(columns):
    """JSON has no NaN."""
    rows = pa.table(columns).to_pylist()
    return [{name: None if value != value else value for name, value in row.items()} for row in rows]
