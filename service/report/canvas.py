"""What every plot shares: its look, and its way into the page."""

import io
import re
import warnings
from collections.abc import Iterable
from dataclasses import dataclass

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from service.report.figures import Numbers
from service.report.text import printable, shortened
from solvers.arrays import Vector

# Okabe and Ito's palette, which colour-blind readers can tell apart, with a darker yellow.
COLOURS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#333333", "#8c7a00"]
BLUE, ORANGE = COLOURS[:2]
GREY = "#b4b9c0"
_LONGEST_LABEL = 24

mpl.rcdefaults()
mpl.rcParams.update(
    {
        # Labels stay text, in the reader's fonts, and a dollar sign in one starts no formula.
        "svg.fonttype": "none",
        "text.parse_math": False,
        "svg.hashsalt": "regfit",
        "font.sans-serif": ["DejaVu Sans", "Helvetica", "Arial"],
        "font.size": 9,
        "axes.spines.top": False,
        "axes.spines.right": False,
        "axes.edgecolor": "#6b7280",
        "axes.formatter.limits": (-4, 7),
        "legend.frameon": False,
        "legend.fontsize": 8,
        "figure.constrained_layout.use": True,
    }
)


@dataclass(frozen=True)
class Plot:
    heading: str
    caption: str
    figure: Figure
    wide: bool = False

    def svg(self) -> str:
        drawn = io.StringIO()
        with warnings.catch_warnings():
            # The browser has fonts that the layout does not.
            warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
            self.figure.savefig(
                drawn, format="svg", dpi=160, metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"])
            )
        svg = drawn.getvalue()
        # Every plot numbers its groups from 1, and a page's ids must differ.
        return re.sub(r'<g id="[^"]*"', "<g", svg[svg.index("<svg") :])


def canvas(x_label: str, y_label: str, *, wide: bool = False, height: float = 3.7) -> tuple[Figure, Axes]:
    figure = Figure((11.6 if wide else 5.6, height))
    return figure, figure.add_subplot(xlabel=x_label, ylabel=y_label)


def labels(names: Iterable[str]) -> list[str]:
    """Those that shortening makes alike are numbered by their place."""
    short = [shortened(printable(name), _LONGEST_LABEL) for name in names]
    return [text if short.count(text) == 1 else f"{text} #{place}" for place, text in enumerate(short, 1)]


def array(numbers: Numbers | list[Numbers]) -> Vector:
    """None becomes NaN, which is not drawn."""
    return np.array(numbers, float)
