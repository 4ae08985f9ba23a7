"""ruptures' PELT in C. The linear kernel's cost is the squared error."""

from itertools import pairwise
from pathlib import Path

import numpy as np
from ruptures import KernelCPD

from benchmarks.problem import Arrays


def fit(arrays: Arrays, _setting: str, _folder: Path) -> np.ndarray:
    y = arrays["y"]
    ends = KernelCPD("linear", min_size=int(arrays["min_segment"])).fit(y).predict(pen=len(y) * float(arrays["lambda"]))
    return np.concatenate([np.full(end - start, y[start:end].mean()) for start, end in pairwise([0, *ends])])
