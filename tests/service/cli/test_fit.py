import json
import os
import re
import socket
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from tests.servers import ROOT, environment
from tests.service.report.fits import FAMILIES, body_of

DIABETES = ROOT / "examples/diabetes.csv"
LASSO = ("fit", DIABETES, "--target", "progression", "--penalty", "lasso")


def timeless(text):
    result = json.loads(text)
    del result["diagnostics"]["seconds"]
    return result


def test_help_imports_nothing_slow():
    command = [sys.executable, "-X", "importtime", "-m", "service", "fit", "--help"]
    shown = subprocess.run(command, env=environment(), capture_output=True, text=True, check=True)
    imported = set(re.findall(r"\| +(\w+)$", shown.stderr, re.MULTILINE))
    assert "typer" in imported
    assert not imported & {"numpy", "rich", "httpx", "fastapi", "matplotlib"}


def test_the_summary_shows_the_result(regfit):
    shown = regfit(*LASSO, "-o", "result.json").stdout
    result = json.loads(Path("result.json").read_text())
    used = [pair for pair in zip(result["feature_names"], result["coefficients"], strict=True) if pair[1]]
    expected = [(name, f"{value:.4g}") for name, value in sorted(used, key=lambda pair: -abs(pair[1]))]
    assert re.findall(r"^(\w+) +(\S+) +\d+%$", shown, re.MULTILINE) == expected
    assert f"Held-out error  {result['held_out']['error']:,.0f} ±" in shown
    assert f"Baseline error  {result['held_out']['baseline_error']:,.0f} " in shown


def test_a_service_gives_the_same_result_report_and_predictions(regfit, server):
    here = regfit(*LASSO, "--json", "--report", "here.html", "-o", "result.json")
    there = regfit(*LASSO, "--json", "--report", "there.html", "--url", server.url)
    assert timeless(here.stdout) == timeless(there.stdout)
    assert Path("here.html").read_text() == Path("there.html").read_text()
    job = there.stderr.split()[1]
    predictions = regfit("predict", "result.json", DIABETES).stdout
    assert regfit("predict", job, DIABETES, "--url", server.url).stdout == predictions


@pytest.mark.parametrize("family", FAMILIES)
def test_every_family_is_summarised_from_a_spec_with_its_data(regfit, family):
    request = FAMILIES[family][0]
    Path("spec.json").write_bytes(body_of(request))
    shown = regfit("fit", "--spec", "spec.json", code=3 if family == "network" else 0).stdout
    assert request["penalty"].replace("none", "no penalty") in shown
    assert "Held-out error" in shown


def test_flags_win_over_a_spec_as_notepad_saves_it(regfit):
    spec = {"penalty": "ridge", "lambda": 5, "standardize": False, "data": {"target": "age", "categorical": ["sex"]}}
    Path("spec.json").write_text(json.dumps(spec), "utf-8-sig")
    flags = ("--spec", "spec.json", "--lambda", 0, "--exclude", "s1", "--exclude", "s2", "--test", DIABETES, "--json")
    result = json.loads(regfit(*LASSO, *flags).stdout)
    assert (result["spec"]["penalty"], result["lambda"], result["spec"]["standardize"]) == ("lasso", 0, False)
    assert result["feature_names"] == ["age", "sex=1", "sex=2", "bmi", "bp", "s3", "s4", "s5", "s6"]
    assert result["held_out"]["method"] == "test"


def test_names_are_neither_markup_nor_escape_codes(regfit):
    names = ["[/bold]", "[link=x]a[/link]:smile:", "\x1b]0;title\x07\x9b2J", "\u202eabc"]
    x = [[1, 2, 0, 7], [2, 1, 1, 7], [3, 5, 0, 7], [4, 3, 2, 7], [5, 4, 1, 7]]
    data = {"x": x, "y": [1, 2, 2, 4, 6], "feature_names": names}
    Path("spec.json").write_text(json.dumps({"data": data, "penalty": "ridge", "lambda": 0.1}))
    shown = regfit("fit", "--spec", "spec.json")
    assert all(name in shown.stdout for name in [*names[:2], r"\x1b]0;title\x07\x9b2J"])
    assert "warning (constant_column)" in shown.stderr
    as_json = regfit("fit", "--spec", "spec.json", "--json")
    assert json.loads(as_json.stdout)["feature_names"] == names
    Path("spec.json").write_text(json.dumps({"data": data, "penalty": "ridge", names[2]: 1}))
    refused = regfit("fit", "--spec", "spec.json", code=2)
    assert not set(shown.output + as_json.output + refused.output) & set("\x1b\x07\x9b\u202e")


def test_an_ambiguous_file_names_the_flag_that_settles_it(regfit, server):
    Path("prices.csv").write_text("Prices\n\nx;y\n" + "".join(f"{row},{row}00;{2 * row}\n" for row in range(1, 9)))
    command = ("fit", "prices.csv", "--target", "y", "--penalty", "none", "--json")
    for where in ([], ["--url", server.url]):
        assert "(--read decimal=...)" in regfit(*command, *where, code=2).stderr
        settled = regfit(*command, *where, "--read", "decimal=comma")
        assert json.loads(settled.stdout)["coefficients"] == pytest.approx([2 / 1.1])
        assert "warning (title_skipped)" in settled.stderr


def test_a_pipe_is_read_like_a_file(regfit):
    os.mkfifo("pipe")
    threading.Thread(target=Path("pipe").write_bytes, args=[DIABETES.read_bytes()], daemon=True).start()
    assert regfit("fit", "pipe", *LASSO[2:]).stdout == regfit(*LASSO).stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["fit"], "Name a data file"),
        (LASSO[:4], "Give --penalty"),
        ([*LASSO, "--penalty", "laso"], "'lasso'"),
        ([*LASSO, "--target", "price"], "data.target: "),
        ([*LASSO, "--lambda", "-1"], "lambda: "),
        ([*LASSO, "--read", "comma"], "NAME=VALUE"),
        ([*LASSO, "--read", "colour=red"], "colour: Unknown field"),
        ([*LASSO, "--spec", DIABETES], "cannot be read as JSON"),
        ([*LASSO, "--report", "missing/report.html"], "cannot be written"),
        ([*LASSO, "--report", "both", "-o", "both"], "named twice"),
        ([*LASSO, "--url", "localhost:8000"], "--url takes an address"),
    ],
)
def test_bad_input_exits_with_2(regfit, arguments, message):
    refused = regfit(*arguments, code=2)
    assert message in refused.stderr
    assert refused.stdout == ""


def test_the_data_is_never_written_over(regfit):
    Path("data.csv").write_bytes(DIABETES.read_bytes())
    Path("alias.csv").symlink_to("data.csv")
    regfit("fit", "data.csv", *LASSO[2:], "-o", "alias.csv", code=2)
    assert Path("data.csv").read_bytes() == DIABETES.read_bytes()


def test_a_local_fit_keeps_to_the_limits_in_the_environment(regfit):
    assert "REGFIT_MAX_FITS" in regfit(*LASSO, code=2, REGFIT_MAX_FITS="5").stderr


def test_the_key_reaches_the_service_and_a_failed_job_exits_with_1(regfit, keyed):
    Path("spec.json").write_text(json.dumps({"penalty": "lasso", "fail": "no"}))
    command = ("fit", "--spec", "spec.json", "--url", keyed.url)
    assert "REGFIT_API_KEY" in regfit(*command, code=4).stderr
    assert "secret" not in regfit(*command, "--key", "secret\nb", code=2).stderr
    job = regfit(*command, code=1, REGFIT_API_KEY="secret-b\n").stderr.split()[1]
    assert keyed.bob.delete(f"/v1/jobs/{job}").status_code == 204


def test_an_address_with_no_service_exits_with_4(regfit, scripted):
    assert "Check --url" in regfit(*LASSO, "--url", f"{scripted.url}/elsewhere", code=4).stderr
    with socket.socket() as unanswered:
        unanswered.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{unanswered.getsockname()[1]}"
        assert "cannot be reached" in regfit(*LASSO, "--url", url, code=4).stderr
