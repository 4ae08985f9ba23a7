"""A ReLU network in training, in single precision. It predicts what the null model leaves, in units of its spread."""

from itertools import pairwise
from typing import Annotated, Any, cast

import numpy as np

from solvers.arrays import Floats, Indices, Layout, Matrix, blocks
from solvers.compiled import in_place_kernel
from solvers.penalties.elastic_net import ElasticNet
from solvers.runtime import checkpoint
from solvers.sample import Sample
from solvers.training.learner import Learner
from solvers.training.network import Layer, Network
from solvers.training.settings import Settings
from solvers.training.steps import DECAY, GRADIENT, KINK, LOWER, POINT, STATE_ROWS, UPPER

SingleVector = Annotated[Floats, Layout(1, ("float32",))]
SingleMatrix = Annotated[Floats, Layout(2, ("float32",))]
Draws = Annotated[Floats, Layout(1, ("uint16",))]

# A larger batch goes through in pieces, whose activations stay in the cache.
ROWS_PER_PASS = 512
_DRAW_RANGE = 2**16
# Its square must fit in single precision. Far smaller ones already leave no weight standing.
_LARGEST_TERM = 1e15


class NetworkLearner(Learner):
    def __init__(self, sample: Sample, stopping: Indices, settings: Settings, seed: int) -> None:
        super().__init__(sample, stopping, settings, seed)
        self._widths = (sample.design.feature_count, *settings.hidden, len(sample.y))
        size = sum((inputs + 1) * units for inputs, units in pairwise(self._widths))
        self._state = np.zeros((STATE_ROWS, size), np.float32)
        self._state[LOWER], self._state[UPPER] = -np.inf, np.inf
        self._layers, self._gradients = self._by_layer(self._state[POINT]), self._by_layer(self._state[GRADIENT])
        self._unit, self._spread = self.scales.loss_unit, self.scales.spread
        # Features that are not standardised are still brought to size 1 on average, or no one rate would suit every
        # layer. The penalty then undoes that, and the spread, to fall on the weights in the data's units.
        self._gauge, self._penalty_units = 1.0, [1.0] * len(self._layers)
        if not sample.problem.standardize:
            self._gauge = self._penalty_units[0] = float(self.scales.mean_square**-0.5)
            self._penalty_units[-1] = self._spread
        self._multiple = sample.multiple * self._gauge
        self._values = [np.empty((ROWS_PER_PASS, units), np.float32) for units in settings.hidden]
        self._errors = [np.empty_like(values) for values in self._values]
        self._x, self._stopping_x = self._inputs(sample.rows), self._inputs(stopping)
        self._shift = (sample.moments.mean * self._multiple).astype(np.float32)
        self._dropped = min(round(settings.dropout * _DRAW_RANGE), _DRAW_RANGE - 1)
        self._gain = _DRAW_RANGE / (_DRAW_RANGE - self._dropped)
        penalty = cast(ElasticNet, sample.penalty)
        self._l1, self._l2 = float(penalty.l1[0]), float(penalty.l2[0])

    def _by_layer(self, flat: Floats) -> list[tuple[Floats, Floats]]:
        """Views of each layer's weights (inputs × units) and biases."""
        sizes = [(inputs + 1) * units for inputs, units in pairwise(self._widths)]
        pieces = zip(np.split(flat, np.cumsum(sizes[:-1])), self._widths[1:], strict=True)
        return [(piece[:-units].reshape(-1, units), piece[-units:]) for piece, units in pieces]

    def _inputs(self, rows: Indices) -> Any:
        """Rows × standardised features. Sparse ones are not centred."""
        sample, count = self.sample, self._widths[0]
        columns = sample.design.columns(rows, np.arange(count), sample.moments.mean, self._multiple, np.float32)
        return np.ascontiguousarray(columns.T) if isinstance(columns, np.ndarray) else columns.T.tocsr().astype("f4")

    def _start(self, strength: float) -> None:
        """The last layer starts at zero, which makes the start the null model."""
        self.point[:] = 0
        if not self.sample.null_excess:
            return
        sizes = (self._gauge**2 * self.sample.mean_squares.sum() or 1.0, *self._widths[1:])
        for (weights, _), size in zip(self._layers[:-1], sizes, strict=False):
            weights[:] = self._random.standard_normal(weights.shape, np.float32) / np.sqrt(size)
        weights, biases = self._layers[0]
        weights[self.sample.constant] = 0
        # Otherwise every unit would bend at the mean row.
        biases[:] = self._random.uniform(-0.5, 0.5, len(biases))
        for row, term, power in ((KINK, self._l1, 1), (DECAY, 2 * self._l2, 2)):
            for (weights, _), unit in zip(self._by_layer(self._state[row]), self._penalty_units, strict=True):
                weights[:] = min(strength * term * unit**power, _LARGEST_TERM)

    def _smoothness(self) -> float:
        stiffness = self.scales.stiffness(self.batch_size, self._gauge) + self._gain * self._widths[-2] / 8
        return self.scales.curvature * self._spread**2 * stiffness

    def _adam_rate(self) -> float:
        return min(0.003, 1 / max(self._widths[:-1]))

    def run_epoch(self, rate: float, eta: Matrix) -> None:
        order = self._order()
        for first, end in pairwise(self._edges.tolist()):
            self.set_gradient(order[first:end])
            self._step(rate)

    def set_gradient(self, batch: Indices) -> None:
        """Of the batch's estimate of the mean loss. `batch` holds positions among the training rows."""
        scale = self._spread * len(self.sample.rows) / (len(batch) * self._unit)
        if len(batch) <= ROWS_PER_PASS:
            self._backpropagate(batch, scale)
            return
        total = np.zeros(len(self.point))
        for piece in blocks(len(batch), ROWS_PER_PASS):
            self._backpropagate(batch[piece], scale)
            total += self._state[GRADIENT]
        self._state[GRADIENT] = total

    def _backpropagate(self, batch: Indices, scale: float) -> None:
        checkpoint()
        sample, count, dense = self.sample, len(batch), isinstance(self._x, np.ndarray)
        x = self._x.take(batch, axis=0) if dense else self._x[batch]
        eta = sample.null_eta.take(batch, axis=1) + self._forward(x, self._dropped)
        slopes = sample.loss.slope(sample.y.take(batch, axis=1), eta) * (scale * sample.weights.take(batch))
        errors = slopes.T.astype(np.float32)
        self._gradients[-1][1][:] = slopes.sum(axis=1)
        for depth in range(len(self._values), 0, -1):
            values, earlier = self._values[depth - 1][:count], self._errors[depth - 1][:count]
            np.dot(values.T, errors, out=self._gradients[depth][0])
            errors = np.dot(errors, self._layers[depth][0].T, out=earlier)
            _pass_back(errors, values, self._gain, self._gradients[depth - 1][1])
        weights, biases = self._gradients[0]
        if dense:
            np.dot(x.T, errors, out=weights)
        else:
            np.multiply(self._shift[:, None], -biases, out=weights)
            weights += x.T @ errors

    def _forward(self, x: Any, dropped: int) -> Matrix:
        """Outputs × rows. It leaves each hidden layer's activations behind."""
        count = x.shape[0]
        for (weights, biases), room in zip(self._layers, self._values, strict=False):
            values = room[:count]
            if isinstance(x, np.ndarray):
                np.dot(x, weights, out=values)
            else:
                np.subtract(x @ weights, self._shift @ weights, out=values)
            _activate(values, biases)
            if dropped:
                draws = self._random.bit_generator.random_raw(values.size // 4 + 1).view(np.uint16)
                _drop(values.reshape(-1), draws, dropped, self._gain)
            x = values
        weights, biases = self._layers[-1]
        return np.asarray(np.multiply((np.dot(x, weights) + biases).T, self._spread, dtype=np.float64))

    def predictors(self) -> tuple[Matrix, Matrix]:
        return self._predict(self._x, self.sample.rows), self._predict(self._stopping_x, self.stopping)

    def _predict(self, x: Any, rows: Indices) -> Matrix:
        eta, offset = np.empty((self._widths[-1], len(rows))), self.sample.problem.data.offset
        for block in blocks(len(rows), ROWS_PER_PASS) if len(rows) else []:
            checkpoint()
            eta[:, block] = self._forward(x[block], 0)
        eta += self.sample.null_intercepts[:, None]
        return eta if offset is None else eta + offset[rows]

    def penalty(self) -> float:
        if not (self._l1 or self._l2):
            return 0.0
        layers = zip(self._layers, self._penalty_units, strict=True)
        sizes = [unit * np.abs(weights.ravel(), dtype=np.float64) for (weights, _), unit in layers]
        return float(sum(self._l1 * size.sum() + self._l2 * (size @ size) for size in sizes))

    def model(self) -> Network:
        first, *middle, last = (
            Layer(weights.T.astype(float), biases.astype(float)) for weights, biases in self._layers
        )
        stretch = self.sample.to_stretch(
            np.arange(self._widths[0]), self._gauge * first.weights[None], first.biases[None]
        )
        last = Layer(self._spread * last.weights, self._spread * last.biases + self.sample.null_intercepts)
        return Network(**vars(stretch), later=(*middle, last))


@in_place_kernel
def _activate(values: SingleMatrix, biases: SingleVector) -> None:
    for row in range(len(values)):
        own = values[row]
        for unit in range(len(own)):
            total = own[unit] + biases[unit]
            own[unit] = np.float32(0) if total < 0 else total


@in_place_kernel
def _drop(values: SingleVector, draws: Draws, dropped: int, gain: float) -> None:
    """Inverted dropout: the units that stay are made larger, so that prediction needs no change."""
    for at in range(len(values)):
        values[at] *= np.float32(0) if draws[at] < np.uint16(dropped) else np.float32(gain)


@in_place_kernel
def _pass_back(errors: SingleMatrix, values: SingleMatrix, gain: float, totals: SingleVector) -> None:
    """Takes derivatives in the activations back through dropout and the ReLU, and sums them for the biases."""
    for unit in range(len(totals)):
        totals[unit] = 0
    for row in range(len(values)):
        own, active = errors[row], values[row]
        for unit in range(len(own)):
            error = own[unit] * (np.float32(gain) if active[unit] > 0 else np.float32(0))
            own[unit] = error
            totals[unit] += error
