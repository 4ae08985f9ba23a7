"""How a peer is installed and started, and the peers that several areas share."""

import shutil
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from benchmarks.problem import Problem
from benchmarks.server import ROOT, BenchmarkError

PEERS_FOLDER = ROOT / ".peers"


@dataclass(frozen=True)
class Library:
    name: str
    # A file in this folder.
    adapter: str
    # The settings to try on a problem; the fastest counts.
    settings: Callable[[Any], list[str]] = lambda _: ["default"]
    # For a library that is not a test dependency, and gets an environment of its own.
    requirement: str | None = None

    def command(self) -> list[str]:
        if self.adapter.endswith(".R"):
            if not shutil.which("Rscript"):
                raise BenchmarkError("R is not installed")
            return ["Rscript", str(ROOT / "benchmarks" / "peers" / self.adapter)]
        python = _environment(self.requirement) if self.requirement else sys.executable
        return [python, "-m", "benchmarks.peers.child", self.adapter.removesuffix(".py")]


def _environment(requirement: str) -> str:
    folder = PEERS_FOLDER / requirement.replace("==", "-")
    python, marker = str(folder / "bin" / "python"), folder / "installed"
    if not marker.exists():
        subprocess.run([sys.executable, "-m", "venv", "--clear", folder], check=True)
        if subprocess.run([python, "-m", "pip", "install", "--quiet", requirement], stdout=sys.stderr).returncode:
            raise BenchmarkError(f"{requirement} could not be installed")
        marker.touch()
    return python


def _suits_gram(problem: Problem) -> bool:
    return problem.loss == "squared" and problem.is_tall and isinstance(problem.x, np.ndarray)


def _scikit_learn_settings(problem: Problem) -> list[str]:
    if problem.loss in ("absolute", "quantile"):
        return ["highs-ipm", "highs"]
    if problem.penalty == "ridge":
        return ["default"]
    if len(problem.folds):
        return ["serial folds", "parallel folds"] if problem.is_tall else ["parallel folds"]
    return ["precompute" if problem.is_tall else "default"]


def _adelie_settings(problem: Problem) -> list[str]:
    covariance = ["covariance"] if _suits_gram(problem) else []
    if len(problem.folds):
        return covariance or ["one thread"]
    return [*covariance, "threads"] if problem.is_tall else ["threads", "one thread"]


SKLEARN = Library("scikit-learn", "with_sklearn.py", _scikit_learn_settings)
GLMNET = Library("glmnet", "with_glmnet.R", lambda problem: ["covariance" if _suits_gram(problem) else "naive"])
ADELIE = Library("adelie", "with_adelie.py", _adelie_settings, "adelie==1.1.52")
