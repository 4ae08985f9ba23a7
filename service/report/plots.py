"""Plots of the chosen model."""

from collections.abc import Iterator

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from service.report.canvas import BLUE, COLOURS, GREY, ORANGE, Plot, array, canvas, labels
from service.report.figures import Coefficients, Figures, HeatMap, History, Image, Line, Predictions, Signal
from service.report.path_plots import path_plots

_EFFECT = "An effect is a coefficient times its feature's standard deviation, so units do not matter."


def plots_of(figures: Figures) -> Iterator[Plot]:
    if figures.signal:
        yield _signal(figures.signal)
    if figures.image:
        yield _image(figures.image)
    if figures.path:
        yield from path_plots(figures.path)
    if figures.coefficients:
        yield _coefficients(figures.coefficients)
    if (predictions := figures.predictions) and predictions.scatter:
        yield _scatter(predictions, predictions.scatter)
    if predictions and predictions.roc:
        yield _roc(predictions)
    if figures.history:
        yield _history(figures.history)
    if figures.heat_map:
        yield _heat_map(figures.heat_map)


def _coefficients(coefficients: Coefficients) -> Plot:
    figure, axes = canvas("effect", "")
    shown = coefficients.largest
    effects, places = array([entry.effect for entry in shown]), np.arange(len(shown))
    axes.barh(places, effects, color=[BLUE if effect > 0 else ORANGE for effect in effects])
    axes.set_yticks(places, labels(entry.name for entry in shown), fontsize=8)
    axes.set_ylim(max(len(shown), 5) - 0.4, -0.6)
    axes.axvline(0, color=GREY, linewidth=0.6)
    some = f" Shown are {len(shown)} of the {coefficients.nonzero:,} that are not zero."
    return Plot("Largest coefficients", _EFFECT + (some if len(shown) < coefficients.nonzero else ""), figure)


def _whose(predictions: Predictions) -> str:
    if predictions.held_out:
        return "Each row is predicted by a model that never saw it."
    return "These are the training rows, so the fit flatters itself."


def _scatter(predictions: Predictions, points: Line) -> Plot:
    figure, axes = canvas("actual", "fitted")
    actual = array(points.x)
    axes.plot(*[[actual.min(), actual.max()]] * 2, color=GREY, linewidth=1)
    axes.scatter(actual, array(points.y), s=12, color=BLUE, alpha=0.5, linewidths=0, zorder=3, rasterized=True)
    some = f" Shown are {len(actual):,} of {predictions.total:,}, at random." if len(actual) < predictions.total else ""
    return Plot("Fitted against actual", _whose(predictions) + some, figure)


def _roc(predictions: Predictions) -> Plot:
    figure, axes = canvas("false positive rate", "true positive rate")
    curves = predictions.roc
    axes.plot([0, 1], [0, 1], color=GREY, linewidth=1)
    lines = [axes.plot(array(c.x), array(c.y), color=colour)[0] for c, colour in zip(curves, COLOURS, strict=False)]
    classes = labels(curve.name for curve in curves)
    names = [f"{name} (AUC {area:.3f})" for name, area in zip(classes, predictions.areas, strict=True)]
    axes.legend(lines, names, loc="lower right", frameon=True, edgecolor="none")
    some = (
        f" Shown are the {len(curves)} commonest of {predictions.total:,}." if len(curves) < predictions.total else ""
    )
    return Plot("ROC curve", _whose(predictions) + some, figure)


def _history(history: History) -> Plot:
    figure, axes = canvas("epoch", history.metric)
    for line, colour in zip(history.errors, COLOURS[::2], strict=False):
        axes.plot(array(line.x), array(line.y), color=colour, label=line.name, marker="." if len(line.x) < 30 else "")
    if history.best_epoch:
        returned = f"returned: epoch {history.best_epoch:,}"
        axes.axvline(history.best_epoch, color=ORANGE, linestyle="--", linewidth=1, label=returned)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.legend(loc="lower right", bbox_to_anchor=(1, 1), borderaxespad=0, ncols=3)
    return Plot("Training history", "The error of the chosen model at the end of each epoch.", figure)


def _heat_map(heat: HeatMap) -> Plot:
    features = labels(heat.features)
    longest = max(map(len, features))
    crowded = (longest + 1) * len(features) > 80
    height = 0.9 + 0.2 * max(len(heat.outputs), 6) + 0.07 * longest * crowded
    figure, axes = canvas("", "", wide=True, height=height)
    effects = array(heat.effects)
    reach = np.nanmax(np.abs(effects), initial=0) or 1
    cells = axes.imshow(effects, cmap="RdBu", vmin=-reach, vmax=reach, aspect="auto", interpolation="nearest")
    axes.set_xticks(range(len(features)), features, fontsize=8)
    if crowded:
        axes.tick_params("x", labelrotation=60, labelrotation_mode="xtick")
    axes.set_yticks(range(len(heat.outputs)), labels(heat.outputs), fontsize=8)
    figure.colorbar(cells, label="effect", pad=0.015)
    caption = (
        f"Shown, by their largest effects, are {len(heat.outputs)} of {heat.output_count:,} {heat.kind}, "
        f"and {len(features)} of {heat.feature_count:,} features."
    )
    return Plot(f"Heat map of the {heat.kind}", caption, figure, wide=True)


def _signal(signal: Signal) -> Plot:
    before, after = signal.before, signal.after
    figure, axes = canvas("position", "value" if before else "coefficient", wide=True, height=3.2)
    thinned = len(after.x) < signal.length
    if before:
        style = "-" if thinned else "."
        axes.plot(array(before.x), array(before.y), style, color=GREY, markersize=4, linewidth=0.8, label="before")
    stepped = "steps-mid" if not thinned and (signal.change_points or not before) else "default"
    axes.plot(array(after.x), array(after.y), color=BLUE, drawstyle=stepped, label="after")
    for position in signal.change_points:
        axes.axvline(position - 0.5, color=ORANGE, linestyle="--", linewidth=0.8, zorder=1)
    if before:
        axes.legend(loc="lower right", bbox_to_anchor=(1, 1), borderaxespad=0, ncols=2)
    caption = f"{signal.length:,} points" + (", drawn by the lowest and highest of each stretch." if thinned else ".")
    caption += " Dashed lines are change points." if signal.change_points else ""
    return Plot("Signal before and after" if before else "Coefficients in order", caption, figure, wide=True)


def _image(image: Image) -> Plot:
    panels = {"before": image.before, "after": image.after} if image.before else {"": image.after}
    figure, (rows, columns) = Figure((11.6, 4.6) if image.before else (5.6, 3.7)), image.full_shape
    panes = figure.subplots(1, len(panels), squeeze=False)[0]
    for axes, (name, pixels) in zip(panes, panels.items(), strict=True):
        values = image.low + np.frombuffer(pixels, np.uint8).reshape(image.shape) / 255 * (image.high - image.low)
        drawn = axes.imshow(
            values,
            cmap="gray",
            vmin=image.low,
            vmax=image.high,
            extent=(-0.5, columns - 0.5, rows - 0.5, -0.5),
            aspect="equal" if 0.1 <= rows / columns <= 10 else "auto",
            interpolation="none",
        )
        axes.set_title(name)
        axes.locator_params(integer=True)
    figure.colorbar(drawn, ax=panes, pad=0.015)
    caption = f"{rows:,} × {columns:,} pixels" + ("." if image.shape == image.full_shape else ", averaged in blocks.")
    heading = "Image before and after" if image.before else "Coefficients as an image"
    return Plot(heading, caption, figure, wide=bool(image.before))
