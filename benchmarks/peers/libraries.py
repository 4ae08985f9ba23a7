"""Each peer: how it is installed and started, and the settings that may be its best."""

import shutil
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass

from benchmarks.problem import Problem
from benchmarks.server import ROOT, BenchmarkError

PEERS_FOLDER = ROOT / ".peers"


@dataclass(frozen=True)
class Library:
    # A file in this folder.
    adapter: str
    settings: Callable[[Problem], list[str]]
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
    return problem.loss == "squared" and problem.is_tall


def _scikit_learn_settings(problem: Problem) -> list[str]:
    if problem.loss in ("absolute", "quantile"):
        return ["highs-ipm", "highs"]
    if problem.penalty == "ridge":
        return ["default"]
    if len(problem.folds):
        return ["parallel folds", "serial folds"] if problem.is_tall else ["parallel folds"]
    return ["precompute" if problem.is_tall else "default"]


def _adelie_settings(problem: Problem) -> list[str]:
    covariance = ["covariance"] if _suits_gram(problem) else []
    if len(problem.folds):
        return covariance or ["one thread"]
    return [*covariance, "threads", "one thread"]


LIBRARIES = {
    "scikit-learn": Library("with_sklearn.py", _scikit_learn_settings),
    "pandas + scikit-learn": Library("with_pandas.py", lambda _: ["pyarrow", "c"]),
    "HiGHS": Library("with_highs.py", lambda _: ["gram", "residuals"]),
    "glmnet": Library("with_glmnet.R", lambda problem: ["covariance", "naive"] if _suits_gram(problem) else ["naive"]),
    "adelie": Library("with_adelie.py", _adelie_settings, "adelie==1.1.52"),
    "sortedl1": Library("with_sortedl1.py", lambda _: ["default"], "sortedl1==1.11.3"),
    "abess": Library("with_abess.py", lambda _: ["seq", "gs"], "abess==0.4.11"),
}
