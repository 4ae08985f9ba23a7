"""What training leaves behind."""

from dataclasses import dataclass

from solvers.arrays import Matrix
from solvers.path import Stretch

HISTORY_COLUMNS = ("objective", "train_error", "learning_rate", "validation_error")


@dataclass(frozen=True)
class Record:
    # Epochs × `HISTORY_COLUMNS`. The last column is there only under early stopping.
    history: Matrix
    # Counted from 1.
    best_epoch: int
    # A stopping rule fired.
    converged: bool


@dataclass(frozen=True, kw_only=True)
class Trained(Stretch):
    """A single model. One that was read from storage has no record."""

    record: Record | None = None
