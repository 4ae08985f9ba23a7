"""The process of a Python peer; `PeerProcess` describes what it is asked and answers."""

import importlib
import sys
import time
import warnings
from pathlib import Path

import numpy as np

from benchmarks.problem import Arrays, Problem, solution_entries


def main(adapter_name: str) -> None:
    """An adapter's `fit` returns `common.Models` for a `Problem`, and a `CustomCase`'s answer for `Arrays`."""
    adapter = importlib.import_module(f"benchmarks.peers.{adapter_name}")
    # A peer that stops short of the optimum shows it in its objective.
    warnings.simplefilter("ignore")
    for line in sys.stdin:
        folder_name, setting = line.rstrip("\n").split("\t")
        folder = Path(folder_name)
        is_custom = (folder / Arrays.FILE_NAME).exists()
        problem = (Arrays if is_custom else Problem).load(folder)
        print("loaded", flush=True)
        start = time.perf_counter()
        answer = adapter.fit(problem, setting, folder)
        seconds = time.perf_counter() - start
        (np.asarray(answer, float) if is_custom else solution_entries(*answer)).tofile(folder / "solution")
        print(seconds, flush=True)


if __name__ == "__main__":
    main(sys.argv[1])
