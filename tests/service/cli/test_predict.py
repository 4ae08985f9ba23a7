import csv
import io
import json
from pathlib import Path

import numpy as np
import pytest

from service.cli.spreadsheet import predictions_csv
from tests.servers import ROOT

DIABETES = ROOT / "examples/diabetes.csv"


def rows_of(text):
    return list(csv.reader(io.StringIO(text)))


def test_predictions_are_the_linear_model_unrounded(regfit):
    regfit("fit", DIABETES, "--target", "progression", "--penalty", "ridge", "-o", "result.json")
    assert regfit("predict", "result.json", DIABETES, "-o", "out.csv").stdout == ""
    result, (header, *rows) = json.loads(Path("result.json").read_text()), rows_of(Path("out.csv").read_text())
    x, written = np.loadtxt(DIABETES, delimiter=",", skiprows=1)[:, :-1], [float(value) for (value,) in rows]
    assert header == ["prediction"]
    assert written == pytest.approx(x @ result["coefficients"] + result["intercept"], rel=1e-12)
    assert written == json.loads(regfit("predict", "result.json", DIABETES, "--json").stdout)["predictions"]


def test_labels_and_ids_reach_a_spreadsheet_as_text(regfit):
    Path("data.csv").write_text("who,x,y\n" + "".join(f"@{x},{x},{'=1+1' if x < 5 else '-1'}\n" for x in range(10)))
    columns = ("--target=y", "--categorical=y", "--exclude=who")
    regfit("fit", "data.csv", *columns, "--penalty=ridge", "--lambda=0.1", "-o", "result.json")
    header, first, *_, last = rows_of(regfit("predict", "result.json", "data.csv", "--id-column", "who").stdout)
    assert header == ["id", "label", "probability_-1", "probability_=1+1"]
    assert (first[:2], last[:2]) == (["'@0", "'=1+1"], ["'@9", "-1"])
    assert float(first[3]) > 0.5 > float(last[3])


def test_each_task_has_a_column(regfit):
    Path("spec.json").write_text(json.dumps({"data": {"targets": ["s6", "bp"]}, "lambda": 0.1}))
    regfit("fit", DIABETES, "--spec", "spec.json", "--penalty", "multitask_lasso", "-o", "result.json")
    assert rows_of(regfit("predict", "result.json", DIABETES).stdout)[0] == ["prediction_s6", "prediction_bp"]


@pytest.mark.parametrize(
    ("text", "cell"),
    [
        ("+A1", "'+A1"),
        ("-2+3", "'-2+3"),
        ("  =A1", "'  =A1"),
        ("\uff1dA1", "'\uff1dA1"),
        ("a;=A1", "a;'=A1"),
        ("\t=A1", r"\t=A1"),
        ("a\r\n=A1", r"a\r\n=A1"),
        ("\x1b[2J", r"\x1b[2J"),
        ("-1.5", "-1.5"),
        ('007, "a-b" é', '007, "a-b" é'),
    ],
)
def test_no_text_becomes_a_formula(text, cell):
    written = predictions_csv({"ids": [text], "predictions": [-1e-9]}, None)
    assert rows_of(written)[1] == [cell, "-1e-09"]


def test_a_classifier_without_probabilities_gives_its_scores():
    reply = {"labels": ["b"], "classes": ["a", "b", "c;=1"], "scores": [[-1.0, 2.0, 0.5]]}
    assert rows_of(predictions_csv(reply, None))[0] == ["label", "score_a", "score_b", "score_c;'=1"]
    assert rows_of(predictions_csv(reply | {"scores": [[2.0]]}, None)) == [["label", "score"], ["b", "2.0"]]


@pytest.mark.parametrize(
    ("content", "message"), [("{}", "has no `model`"), ("[]", "JSON object"), ('{"model": "x"}', "model: ")]
)
def test_a_file_that_is_not_a_result_exits_with_2(regfit, content, message):
    Path("result.json").write_text(content)
    assert message in regfit("predict", "result.json", DIABETES, code=2).stderr
