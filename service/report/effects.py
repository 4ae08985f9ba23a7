"""The few coefficients that a report shows. They are compared by effect, which no choice of units changes."""

from collections.abc import Callable

import numpy as np

from service.report.figures import Coefficient, Coefficients, Curve, HeatMap
from service.report.thinning import largest
from solvers.arrays import Indices
from solvers.fit import Fit

_MOST_COEFFICIENTS, _MOST_TRACES, _MOST_OUTPUTS, _MOST_FEATURES = 20, 50, 30, 30


class Effects:
    """A coefficient's effect is its value times its feature's spread. Positions count through outputs × features."""

    def __init__(self, fit: Fit, feature_name: Callable[[int], str], outputs: list[str]) -> None:
        self._fit, self._feature_name, self._outputs = fit, feature_name, outputs
        self._spread = np.sqrt(fit.sample.moments.variance)
        self._values = fit.model.spread(len(self._spread))[0]
        self._effects = self._values * self._spread

    def coefficients(self) -> Coefficients | None:
        frequency = self._fit.selection_frequency
        shown = [
            Coefficient(
                name=self._name(at),
                value=self._values.flat[at],
                effect=self._effects.flat[at],
                selection_frequency=None if frequency is None else frequency[at % len(self._spread)],
            )
            for at in largest(np.abs(self._effects), _MOST_COEFFICIENTS)
        ]
        return Coefficients(largest=shown, nonzero=int(np.count_nonzero(self._values))) if shown else None

    def heat_map(self, kind: str) -> HeatMap | None:
        sizes = np.abs(self._effects)
        features = largest(sizes.max(axis=0, initial=0), _MOST_FEATURES)
        if len(sizes) == 1 or not len(features):
            return None
        outputs = np.sort(np.argsort(-sizes.max(axis=1), kind="stable")[:_MOST_OUTPUTS])
        return HeatMap(
            kind=kind,
            outputs=[self._outputs[output] for output in outputs],
            features=[self._feature_name(feature) for feature in features],
            effects=self._effects[np.ix_(outputs, features)].tolist(),
            output_count=len(sizes),
            feature_count=len(self._spread),
        )

    def along_path(self, models: Indices) -> tuple[list[Curve], int]:
        """The chosen model's largest, then the largest elsewhere; and how many are ever non-zero."""
        fit, peaks = self._fit, np.abs(self._values)
        for stretch in fit.path:
            reach = np.maximum(stretch.coefficients.max(axis=0), -stretch.coefficients.min(axis=0))
            peaks[:, stretch.features] = np.maximum(peaks[:, stretch.features], reach)
        entered = int(np.count_nonzero(peaks))
        peaks *= self._spread
        chosen = largest(np.abs(self._effects), _MOST_TRACES)
        peaks.flat[chosen] = 0
        shown = np.concatenate([chosen, largest(peaks, _MOST_TRACES - len(chosen))])
        outputs, features = np.divmod(shown, len(self._spread))
        traces, start = np.zeros((len(fit.lambdas), len(shown))), 0
        for stretch in fit.path:
            own, listed = np.nonzero(features[:, None] == stretch.features)
            traces[start : start + len(stretch), own] = stretch.coefficients[:, outputs[own], listed]
            start += len(stretch)
        traces[fit.chosen] = self._values.flat[shown]
        columns = (traces[models] * self._spread[features]).T.tolist()
        return [Curve(name=self._name(at), values=values) for at, values in zip(shown, columns, strict=True)], entered

    def _name(self, position: int) -> str:
        output, feature = divmod(int(position), len(self._spread))
        return self._feature_name(feature) + (f" [{self._outputs[output]}]" if len(self._values) > 1 else "")
