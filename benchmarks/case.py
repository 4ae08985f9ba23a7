"""What a row of the benchmark says, and the problem and request that follow from it."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np

from benchmarks.data import Diabetes, RealFile, Sample, Synthetic
from benchmarks.objective import largest_lambda, objectives
from benchmarks.peers.libraries import Library
from benchmarks.problem import Problem
from benchmarks.timing import Outcome, selected_features

PATH_LENGTH = 100
CSV_DECIMALS = 6


@dataclass(frozen=True)
class Case:
    name: str
    data: Synthetic | Diabetes | RealFile
    # The likely fastest comes first, so that the others can be cut short.
    peers: tuple[Library, ...] = ()
    # How many times faster than the fastest peer regfit should be.
    target: float | None = None
    loss: str = "squared"
    penalty: str = "lasso"
    alpha: float = 1.0
    quantile: float = 0.5
    group_size: int = 1
    folds: int = 0
    # In place of the usual grid: shares of the largest lambda, or for ridge the lambdas themselves.
    grid: tuple[float, ...] = ()
    # How the data reaches regfit. Only a stored dataset's upload is left out of the time.
    transport: Literal["stored", "json", "csv"] = "stored"
    # Data sets to draw, where it matters how often the true features are found.
    draws: int = 1

    @property
    def needs_data_folder(self) -> bool:
        return isinstance(self.data, RealFile)

    def draw(self, data_folder: Path, seed: int = 0) -> tuple[Problem, frozenset[int]]:
        """A problem, and its true features where they are known."""
        sample = self.sample(data_folder, seed)
        return self.problem(sample), sample.true_features

    def fingerprint(self, problem: Problem) -> str:
        """Changes with the problem, so that saved figures are never reused for another."""
        peers = tuple(peer.name for peer in self.peers)
        return repr((self.data, peers, self.folds, f"{problem.lambdas.sum():.8g}")) + f"{problem.y.sum():.8g}"

    def outcome(self, name: str, seconds: float, problem: Problem, solution: np.ndarray) -> Outcome:
        entries = solution.reshape(-1, 3)
        return Outcome(name, seconds, objectives(problem, entries).tolist(), selected_features(entries))

    def sample(self, data_folder: Path, seed: int = 0) -> Sample:
        match self.data:
            case RealFile():
                return self.data.read(data_folder)
            case Diabetes():
                return self.data.read()
        sample = self.data.draw(self.loss, self.group_size, seed)
        if self.transport == "csv":
            return replace(sample, x=sample.x.round(CSV_DECIMALS), y=sample.y.round(CSV_DECIMALS))
        return sample

    def problem(self, sample: Sample) -> Problem:
        folds = np.random.default_rng(0).permutation(len(sample.y)) % self.folds if self.folds else np.empty(0, int)
        options = {name: getattr(self, name) for name in ("loss", "penalty", "alpha", "quantile", "group_size")}
        problem = Problem(sample.x, sample.y, np.array([np.nan]), folds, **options)
        return problem if self.penalty == "l0" else replace(problem, lambdas=self._lambdas(problem))

    def warm_up_problem(self) -> Problem:
        """A small problem that runs the same code in a peer."""
        is_sparse = isinstance(self.data, Synthetic) and self.data.per_row > 0
        small = Synthetic(300, 20, per_row=5 if is_sparse else 0, true_count=5)
        return self.problem(small.draw(self.loss, self.group_size, seed=0))

    def _lambdas(self, problem: Problem) -> np.ndarray:
        if self.penalty == "ridge":
            return np.array(self.grid or np.geomspace(1e2, 1e-4, PATH_LENGTH))
        shares = self.grid or np.geomspace(1, 1e-4 if problem.is_tall else 1e-2, PATH_LENGTH)
        return largest_lambda(problem) * np.array(shares)


def fit_options(problem: Problem) -> dict[str, Any]:
    """The request for a problem, less its data."""
    options: dict[str, Any] = {"loss": problem.loss, "penalty": problem.penalty, "validation": {"method": "none"}}
    if problem.penalty == "l0":
        return options | {"select": "mdl"}
    if len(problem.lambdas) == 1:
        options["lambda"] = problem.lambdas[0]
    else:
        options["lambdas"] = problem.lambdas
    if len(problem.folds):
        options["validation"] = {"fold_ids": problem.folds, "nested": False}
    elif problem.penalty == "ridge" and len(problem.lambdas) > 1:
        options["validation"] = {"method": "loo", "nested": False}
    if problem.loss == "quantile":
        options["quantile"] = problem.quantile
    if problem.penalty == "elastic_net":
        options["alpha"] = problem.alpha
    if problem.penalty == "group_lasso":
        groups = np.arange(problem.x.shape[1]).reshape(-1, problem.group_size)
        options["feature_groups"] = [{"features": group} for group in groups]
    return options
