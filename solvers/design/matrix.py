"""Choosing the design that suits a matrix."""

from typing import Any

import numpy as np

from solvers.design.base import Design
from solvers.design.dense import DenseDesign
from solvers.design.sparse import SparseDesign


def design_of(x: Any) -> Design:
    """`x` is an array or a scipy sparse array."""
    return DenseDesign(x) if isinstance(x, np.ndarray) else SparseDesign(x)
