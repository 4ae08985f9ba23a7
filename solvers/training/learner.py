"""A model while it is being trained."""

from abc import ABC, abstractmethod

import numpy as np

from solvers.arrays import Floats, Indices, Matrix
from solvers.sample import Sample
from solvers.training.record import Trained
from solvers.training.scales import Scales
from solvers.training.settings import Settings
from solvers.training.steps import DECAY, KINK, MEAN, POINT, adam_step, plain_step


class Learner(ABC):
    """One serves every lambda of a path. `sample` holds the rows that train, and `stopping` lists those that stop."""

    # Gradients and penalties are divided by `_unit`, so that neither Adam nor single precision feels the data's units.
    _state: Floats
    _unit: float

    def __init__(self, sample: Sample, stopping: Indices, settings: Settings, seed: int) -> None:
        self.sample, self.stopping, self.settings, self._seed = sample, stopping, settings, seed
        self.scales = Scales(sample)
        count = len(sample.rows)
        self.batch_size = min(settings.batch_size or count, count)
        # Batches are even, since a short last one would make a wild step.
        self.batch_count = -(-count // self.batch_size)
        self._edges = count * np.arange(self.batch_count + 1) // self.batch_count

    @property
    def point(self) -> Floats:
        """Every parameter. Writing to it moves the model."""
        return self._state[POINT]  # type: ignore[no-any-return]

    def begin(self, strength: float) -> None:
        """Every lambda gets the same start and the same shuffles."""
        self.strength, self._random = strength, np.random.default_rng(self._seed)
        self._start(strength / self._unit)
        self._proximal = bool(self._state[KINK].any())
        self.forget()

    def forget(self) -> None:
        """Adam starts afresh."""
        self._state[MEAN:], self._steps = 0, 0

    def safe_rate(self) -> float:
        """Under ridge, it also keeps the factor of weight decay above 0."""
        if self.settings.optimizer == "adam":
            return self._adam_rate()
        return 1 / (self._smoothness() + (not self._proximal) * self._unit * float(self._state[DECAY].max()))

    def _order(self) -> Indices:
        count = len(self.sample.rows)
        return self._random.permutation(count) if self.batch_count > 1 else np.arange(count)

    def _step(self, rate: float) -> None:
        self._steps += 1
        if self.settings.optimizer == "adam":
            adam_step(self._state, rate, self._steps, 0.0)
        else:
            plain_step(self._state, rate * self._unit, self._proximal)

    @abstractmethod
    def _start(self, strength: float) -> None:
        """Sets the point, and the penalty's rows of the state."""

    @abstractmethod
    def _smoothness(self) -> float:
        """One over the largest rate that suits a plain step on the loss."""

    @abstractmethod
    def _adam_rate(self) -> float:
        """Adam moves each parameter by about its rate, whatever the gradient."""

    @abstractmethod
    def run_epoch(self, rate: float, eta: Matrix) -> None:
        """`eta` is the training rows' predictors at this point, if the model is linear."""

    @abstractmethod
    def predictors(self) -> tuple[Matrix, Matrix]:
        """Of the rows that train and of those that stop, with no dropout."""

    @abstractmethod
    def penalty(self) -> float:
        """R at this point."""

    @abstractmethod
    def model(self) -> Trained:
        """This point, in the caller's units."""
