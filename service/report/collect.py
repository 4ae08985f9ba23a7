"""A fit that also keeps the figures for its report."""

from typing import Any

import numpy as np

from service.fitting.families.linear import Linear
from service.fitting.families.ordered import Ordered
from service.report import summary
from service.report.effects import Effects
from service.report.figures import Curve, Figures, History, Image, Line, Numbers, Path, Predictions, Signal
from service.report.text import shortened
from service.report.thinning import evenly, extremes, largest, shrunk
from service.schemas.result import FitResult
from service.work.context import Context
from service.work.fit import run
from solvers.arrays import Indices, Mask, Matrix, Vector
from solvers.fit import Fit
from solvers.selection.metrics import ranking

_MOST_MODELS, _MOST_POINTS, _MOST_STEPS, _MOST_CURVES, _MOST_CHANGES, _MOST_WARNINGS = 200, 2000, 400, 8, 100, 50
_LONGEST_SIDE, _LONGEST_NAME, _LONGEST_SENTENCE = 400, 200, 1000
_SUMMARISED: dict[str, Any] = {
    **dict.fromkeys(["strength", "intercept", "feature_names", "diagnostics", "held_out", "best_epoch"], True),
    **dict.fromkeys(["subset_size", "noise_sd", "rank", "change_points", "outliers"], True),
    "spec": {"penalty", "loss", "select", "kernel", "network", "positive_class", "fit_intercept"},
}


def run_with_figures(body: bytes, context: Context) -> tuple[bytes, bytes]:
    """The result and the figures, each one line of JSON."""
    kept = []

    def keep(family: Linear, fit: Fit, result: FitResult) -> None:
        # What overflows is stored as undefined, and must not cost the fit its result.
        with np.errstate(all="ignore"):
            kept.append(_figures(family, fit, result).model_dump_json().encode())

    # Handed on without a name here, so that `run` can free it.
    bodies = [body]
    del body
    return run(bodies.pop(), context, keep), kept[0]


def _figures(family: Linear, fit: Fit, result: FitResult) -> Figures:
    brief = result.model_dump(mode="json", include=_SUMMARISED, exclude_none=True)
    outputs = result.task_names or ([family.target.positive_class] if family.target.positive_class else result.classes)
    outputs = [shortened(name, _LONGEST_NAME) for name in outputs or [""]]
    figures = Figures(
        title=summary.title(brief),
        facts=[(label, shortened(text, _LONGEST_SENTENCE)) for label, text in summary.facts(brief)],
        warnings=[shortened(warning.message, _LONGEST_SENTENCE) for warning in result.warnings[:_MOST_WARNINGS]],
        history=_history(result, family.metric),
    )
    effects = None
    if fit.model.has_coefficients:
        effects = Effects(fit, lambda at: shortened(family.observations.feature_names[at], _LONGEST_NAME), outputs)
        figures.coefficients = effects.coefficients()
        figures.heat_map = effects.heat_map("tasks" if result.task_names else "classes")
    figures.path = _path(fit, result, family.metric, effects)
    is_signal = isinstance(family, Ordered) and result.feature_names is None
    # The rows of a Parquet folder are never held.
    if not is_signal and family.spec.data.parquet_folder is None:
        figures.predictions = _predictions(family, fit, outputs)
    if isinstance(family, Ordered) and result.coefficients:
        before, after = _observed(family) if is_signal else None, np.array(result.coefficients)
        if family.shape:
            figures.image = _image(before, after, family.shape)
        else:
            figures.signal = _signal(before, after, family.weights, result.change_points or [])
    return figures


def _path(fit: Fit, result: FitResult, metric: str, effects: Effects | None) -> Path | None:
    if len(fit.lambdas) < 2:
        return None
    shown = evenly(len(fit.lambdas), _MOST_MODELS, fit.chosen)
    path = Path(
        axis="lambda" if result.subset_size is None else "subset size",
        positions=fit.lambdas[shown].tolist(),
        chosen=int(np.searchsorted(shown, fit.chosen)),
    )
    if fit.curve:
        errors, spreads = fit.curve.errors[shown].tolist(), fit.curve.standard_errors[shown].tolist()
        path.validation = Curve(name=summary.error_name(metric), values=errors, standard_errors=spreads)
    if fit.criteria is not None:
        path.criterion = Curve(name=str(result.spec.select), values=fit.criteria[shown].tolist())
    entries = [result.path[at] for at in shown]
    if entries[0].penalty_norm is not None:
        residuals, norms = [entry.residual_norm for entry in entries], [entry.penalty_norm for entry in entries]
        path.l_curve = Line(name="", x=residuals, y=norms)
    if effects:
        path.effects, path.entered = effects.along_path(shown)
    return path


def _predictions(family: Linear, fit: Fit, outputs: list[str]) -> Predictions:
    rows, eta = (fit.held_out.rows, fit.held_out.eta) if fit.held_out else (fit.sample.rows, fit.solution.eta)
    y, weights, _ = (family.plan.test or family.problem.data).outcomes(rows)
    fitted, held_out = fit.sample.loss.predict(eta), fit.held_out is not None
    if family.target.classes:
        # Rows that each belong to a task are pooled in one curve.
        names = outputs if len(outputs) == len(y) else [shortened(family.target.positive_class or "", _LONGEST_NAME)]
        return _roc(y > 0, fitted, weights, names, held_out)
    if not family.plan.test:
        # The solvers saw the target less its level.
        fitted = fitted + (y - fit.sample.problem.data.y[:, rows])
    shown = np.random.default_rng(0).choice(y.size, min(y.size, _MOST_POINTS), replace=False, shuffle=False)
    shown.sort()
    scatter = Line(name="", x=y.flat[shown].tolist(), y=fitted.flat[shown].tolist())
    return Predictions(held_out=held_out, scatter=scatter, total=y.size)


def _roc(positive: Mask, scores: Matrix, weights: Vector, names: list[str], held_out: bool) -> Predictions:
    """Of the commonest classes, each against the rest."""
    predictions = Predictions(held_out=held_out, total=len(positive))
    for output in np.sort(largest(positive.sum(axis=1) * ~positive.all(axis=1), _MOST_CURVES)):
        rank = np.unique(-scores[output], return_inverse=True)[1] + 1
        found, mistaken = (np.bincount(rank, weights * side).cumsum() for side in (positive[output], ~positive[output]))
        found, mistaken = found / found[-1], mistaken / mistaken[-1]
        # Even steps along the curve, so that the rise of a rare class keeps its shape.
        steps = np.searchsorted(found + mistaken, np.linspace(0, 2, _MOST_STEPS)).clip(max=len(found) - 1)
        shown = np.union1d(steps, (steps - 1).clip(0))
        predictions.roc.append(Line(name=names[output], x=mistaken[shown].tolist(), y=found[shown].tolist()))
        predictions.areas.append(ranking(positive[[output]], scores[[output]], weights)["auc"])
    return predictions


def _observed(family: Linear) -> Vector:
    data = family.problem.data
    return np.asarray(data.y[0] if data.offset is None else data.y[0] - data.offset)


def _signal(before: Vector | None, after: Vector, weights: Vector, change_points: list[int]) -> Signal:
    def line(values: Vector, positions: Indices) -> Line:
        shown = positions[extremes(values[positions], _MOST_POINTS)]
        return Line(name="", x=shown.tolist(), y=values[shown].tolist())

    return Signal(
        before=None if before is None else line(before, np.flatnonzero(weights)),
        after=line(after, np.arange(len(after))),
        length=len(after),
        change_points=change_points if len(change_points) <= _MOST_CHANGES else [],
    )


def _image(before: Vector | None, after: Vector, shape: tuple[int, int]) -> Image:
    images = np.array([shrunk(image.reshape(shape), _LONGEST_SIDE) for image in (after, before) if image is not None])
    low, high = float(images.min()), float(images.max())
    pixels = ((images - low) / (high - low or 1) * 255).round().astype(np.uint8)
    return Image(
        before=None if before is None else pixels[1].tobytes(),
        after=pixels[0].tobytes(),
        shape=pixels[0].shape,
        full_shape=shape,
        low=low,
        high=high,
    )


def _history(result: FitResult, metric: str) -> History | None:
    if not result.history:
        return None
    best = min(max((result.best_epoch or 1) - 1, 0), len(result.history) - 1)
    shown = [result.history[at] for at in evenly(len(result.history), _MOST_STEPS, best)]
    epochs: Numbers = [epoch.epoch for epoch in shown]
    errors = [Line(name="training rows", x=epochs, y=[epoch.train_error for epoch in shown])]
    if shown[0].validation_error is not None:
        errors.append(Line(name="early-stopping rows", x=epochs, y=[epoch.validation_error for epoch in shown]))
    return History(metric=summary.error_name(metric), errors=errors, best_epoch=result.best_epoch)
