"""A fit's figures as one HTML page that needs no network and runs no script."""

from importlib.resources import files

import numpy as np
import orjson
from jinja2 import Environment, StrictUndefined

from service.report import CONTENT_POLICY
from service.report.figures import FORMAT_VERSION, Figures
from service.report.plots import plots_of
from service.report.text import number, printable
from solvers.errors import ProblemError
from solvers.monitor import Monitor

_templates = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
_templates.filters |= {"printable": printable, "number": number}
_PAGE = _templates.from_string(files(__package__).joinpath("page.html").read_text("utf-8"))


def draw(stored: bytes, monitor: Monitor) -> bytes:
    if orjson.loads(stored)["format_version"] > FORMAT_VERSION:
        raise ProblemError("id", "A later release of regfit ran this job. Upgrade to draw its report.")
    figures, plots = Figures.model_validate_json(stored), []
    # The margins of an axis may overflow where the values are near the largest double.
    with np.errstate(all="ignore"):
        for plot in plots_of(figures):
            monitor.checkpoint()
            plots.append((plot, plot.svg()))
    return _PAGE.render(figures=figures, plots=plots, policy=CONTENT_POLICY).encode()
