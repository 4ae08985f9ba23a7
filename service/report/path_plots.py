"""Plots along the path of lambdas, or of subset sizes."""

from collections.abc import Iterator

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.ticker import MaxNLocator

from service.report.canvas import BLUE, COLOURS, GREY, ORANGE, Plot, array, canvas, labels
from service.report.figures import Curve, Line, Path
from service.report.text import number
from solvers.arrays import Vector

_MOST_ERROR_BARS = 50


def path_plots(path: Path) -> Iterator[Plot]:
    if path.validation:
        caption = "Bars span one standard error each way. The least of this curve flatters: quote the held-out error."
        yield _curve(path, path.validation, "Validation curve", caption)
    if path.criterion:
        yield _curve(path, path.criterion, "Criterion", "On all the rows. The least is the best.")
    if path.l_curve:
        yield _l_curve(path.l_curve, path.chosen)
    if path.effects:
        yield _effects(path)


def _curve(path: Path, curve: Curve, heading: str, caption: str) -> Plot:
    figure, axes = canvas(path.axis, curve.name)
    x, y = _positions(path, axes), array(curve.values)
    axes.plot(x, y, color=BLUE, marker="." if len(x) <= _MOST_ERROR_BARS else "")
    if curve.standard_errors:
        step = -(-len(x) // _MOST_ERROR_BARS)
        barred = slice(path.chosen % step, None, step)
        spreads = array(curve.standard_errors)[barred]
        axes.errorbar(x[barred], y[barred], spreads, fmt="none", ecolor=GREY, elinewidth=1, capsize=1.5, zorder=1)
        # An overfitted end can be so high that the rest would look flat.
        if (ceiling := 2 * max(y[0], y[path.chosen]) + np.nan_to_num(spreads[0])) < np.nanmax(y, initial=0) / 2:
            axes.set_ylim(0, ceiling or None)
    chosen = f"chosen {path.axis}: {number(path.positions[path.chosen])}"
    axes.plot(x[path.chosen], y[path.chosen], "o", color=ORANGE, label=chosen)
    axes.legend(loc="lower right", bbox_to_anchor=(1, 1), borderaxespad=0)
    return Plot(heading, caption, figure)


def _effects(path: Path) -> Plot:
    figure, axes = canvas(path.axis, "effect")
    x, named, others = _positions(path, axes), path.effects[: len(COLOURS)], path.effects[len(COLOURS) :]
    axes.axhline(0, color=GREY, linewidth=0.6)
    for curve in others:
        axes.plot(x, array(curve.values), color=GREY, linewidth=0.6)
    lines = [axes.plot(x, array(curve.values), color=colour)[0] for curve, colour in zip(named, COLOURS, strict=False)]
    names = labels(curve.name for curve in named)
    columns = max(count for count in (2, 4, 8) if count == 2 or count * (max(map(len, names)) + 4) <= 64)
    figure.legend(lines, names, loc="outside upper right", ncols=columns, handlelength=1, columnspacing=1.2)
    caption = f"The dashed line is the chosen {path.axis}."
    if path.entered > len(path.effects):
        caption += f" Shown are the {len(path.effects)} largest of the {path.entered:,} that are ever non-zero."
    return Plot("Coefficient path", caption, figure)


def _l_curve(line: Line, chosen: int) -> Plot:
    figure, axes = canvas("residual norm", "penalty norm")
    x, y = (np.log10(np.where(values > 0, values, np.nan)) for values in (array(line.x), array(line.y)))
    axes.plot(x, y, color=BLUE)
    axes.plot(x[chosen], y[chosen], "o", color=ORANGE)
    _in_powers(axes.xaxis)
    _in_powers(axes.yaxis)
    return Plot("L-curve", "Misfit against roughness as lambda varies. The dot is the chosen lambda.", figure)


def _positions(path: Path, axes: Axes) -> Vector:
    """Sets up the horizontal axis, and marks the chosen model."""
    x = np.array(path.positions)
    if path.axis != "lambda":
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    else:
        powers = np.log10(x[x > 0])
        _in_powers(axes.xaxis)
        if len(powers) < len(x):
            # Zero has no logarithm, so it stands a little apart, after the smallest.
            low, high = (powers.min(), powers.max()) if len(powers) else (0.0, 0.0)
            zero = low - max((high - low) / 6, 0.1)
            ticks = np.unique(np.linspace(low, high, min(len(powers), 4)))
            axes.set_xticks([zero, *ticks], ["0", *map(_power, ticks)])
            powers = np.append(powers, [zero] * (len(x) - len(powers)))
        x = powers
    axes.axvline(x[path.chosen], color=ORANGE, linestyle="--", linewidth=1)
    return x


def _in_powers(axis: Axis) -> None:
    """For logarithms on a linear axis. A logarithmic one would write its ticks as formulas, which are turned off."""
    axis.set_major_locator(MaxNLocator(6, integer=True))
    axis.set_major_formatter(lambda exponent, _: _power(exponent))


def _power(exponent: float) -> str:
    return f"{float(f'{10.0 ** float(exponent):.3g}'):g}" if exponent < 308 else ""
