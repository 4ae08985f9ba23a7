"""The process of a Python peer; `PeerProcess` describes what it is asked and answers."""

import importlib
import sys
import time
import warnings
from pathlib import Path

from benchmarks.problem import Problem, solution_entries


def main(adapter_name: str) -> None:
    """An adapter's `fit` returns intercepts, coefficients (a row per model), and its first model's position."""
    adapter = importlib.import_module(f"benchmarks.peers.{adapter_name}")
    # A peer that stops short of the optimum shows it in its objective.
    warnings.simplefilter("ignore")
    for line in sys.stdin:
        folder_name, setting = line.rstrip("\n").split("\t")
        folder = Path(folder_name)
        problem = Problem.load(folder)
        print("loaded", flush=True)
        start = time.perf_counter()
        models = adapter.fit(problem, setting, folder)
        seconds = time.perf_counter() - start
        solution_entries(*models).tofile(folder / "solution")
        print(seconds, flush=True)


if __name__ == "__main__":
    main(sys.argv[1])
