"""A CSV file read by pandas, then scikit-learn's cross-validated lasso."""

from dataclasses import replace
from pathlib import Path

import pandas as pd

from benchmarks.peers import with_sklearn
from benchmarks.peers.common import Models
from benchmarks.problem import Problem


def fit(problem: Problem, engine: str, folder: Path) -> Models:
    table = pd.read_csv(folder / "table.csv", engine=engine)
    y = table.pop("y").to_numpy()
    return with_sklearn.fit(replace(problem, x=table.to_numpy(), y=y), "parallel folds", folder)
