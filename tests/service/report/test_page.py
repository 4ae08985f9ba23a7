import html
import json
import os
import re
import shutil
import subprocess
from functools import cache
from pathlib import Path
from urllib.parse import unquote

import numpy as np
import pytest

from service.report.canvas import labels
from service.report.page import draw
from solvers.errors import ProblemError
from solvers.monitor import Monitor
from tests.service.report.fits import FAMILIES, HOSTILE, PATH, SCATTER, figures_of, fitted, regression, wide_figures

PLOTS = {family: plots for family, (_, plots) in FAMILIES.items()} | {"wide": [*PATH, SCATTER]}
_FLAGS = "headless disable-gpu disable-quic no-first-run disable-background-networking disable-component-update"


@cache
def page_of(family):
    return draw(wide_figures() if family == "wide" else figures_of(family), Monitor()).decode()


@pytest.fixture(scope="module")
def seen(tmp_path_factory):
    """What Chromium makes of each family's report."""
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("Chromium is not installed.")
    folder = tmp_path_factory.mktemp("browser")
    frames = "".join(
        f'<iframe name={name} width=1280 srcdoc="{html.escape(page_of(name))}"></iframe>' for name in PLOTS
    )
    script = Path(__file__).with_name("inspect.js").read_text()
    (folder / "all.html").write_text(f"<!doctype html><meta charset=utf-8><script>{script}</script>{frames}", "utf-8")
    flags = [*_FLAGS.split(), "disable-sync", f"user-data-dir={folder / 'profile'}", "dump-dom"]
    flags += ["no-sandbox"] if os.geteuid() == 0 else []
    command = [chromium, *(f"--{flag}" for flag in flags), (folder / "all.html").as_uri()]
    dom = subprocess.run(command, capture_output=True, text=True, timeout=200, check=True).stdout
    return json.loads(unquote(re.search("<title>(.*?)</title>", dom)[1]))


def test_every_family_has_its_plots():
    assert {family: re.findall(r"<h2>(.*)</h2>\n<svg", page_of(family)) for family in PLOTS} == PLOTS


def test_in_a_browser_every_report_is_readable_and_self_contained(seen):
    assert {family: page["plots"] for family, page in seen.items()} == PLOTS
    assert {family: page["faults"] for family, page in seen.items() if page["faults"]} == {}
    assert [family for family, page in seen.items() if page["scrollsSideways"] or page["foreign"]] == []
    assert all(link.startswith(("#", "data:")) for page in seen.values() for link in page["links"])


def test_in_a_browser_names_stay_text(seen):
    page = seen["classes"]
    assert {*HOSTILE[1:4], *HOSTILE[5:7], r"[/bold]\x1b[2J\u202e\x00"} <= set(page["labels"])
    assert f"{HOSTILE[0]} [{HOSTILE[0]}]" in page["cells"]


def test_the_page_of_20_000_features_is_small_and_says_what_it_leaves_out():
    assert len(page_of("wide")) < 400_000
    assert "Shown are 20 of the 20,000" in page_of("wide")


def test_long_names_that_differ_in_the_middle_are_told_apart():
    assert len(set(labels(f"{'a' * 30}{number}{'z' * 30}" for number in range(3)))) == 3


@pytest.mark.parametrize(
    ("scale", "options"),
    [
        (1e148, {"lambdas": [1e150, 1, 1e-300]}),
        (1e-150, {}),
        (0, {"lambdas": [1, 0]}),
    ],
    ids=["huge", "tiny", "constant"],
)
def test_extreme_targets_are_drawn(scale, options):
    x, y = regression()
    figures = fitted(data={"x": x, "y": np.round(y) * scale}, penalty="ridge", **options)[1]
    assert f"<h2>{SCATTER}</h2>" in draw(json.dumps(figures).encode(), Monitor()).decode()


def test_figures_of_format_1_are_still_drawn():
    page = draw(Path(__file__).with_name("figures-1.json").read_bytes(), Monitor()).decode()
    assert page.count("<svg") == 11


def test_figures_from_a_later_release_are_refused():
    with pytest.raises(ProblemError, match="later release"):
        draw(b'{"format_version": 2}', Monitor())
