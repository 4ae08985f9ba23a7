"""Predictions as CSV in which no text can become a formula."""

import csv
import io
import re
from collections.abc import Iterable
from typing import Any

from service.cli.options import Json
from service.report.text import printable

# Where a spreadsheet may begin a cell: some split on semicolons, whatever the file meant. Full-width signs count too.
_FORMULA = re.compile(r"""(^|;)(?=[\s"]*[-+=@\uff0d\uff0b\uff1d\uff20])""")
_NUMBER = re.compile(r"[-+]?[0-9]+(\.[0-9]+)?")


def predictions_csv(reply: Json, task_names: list[str] | None) -> str:
    columns: dict[str, Iterable[Any]] = {}
    for name, field in {"id": "ids", "label": "labels"}.items():
        if field in reply:
            columns[name] = map(_as_text, reply[field])
    if "predictions" in reply:
        columns["prediction"] = reply["predictions"]
    elif "prediction_matrix" in reply:
        columns |= _named("prediction", task_names, reply["prediction_matrix"])
    elif "probabilities" in reply:
        columns |= _named("probability", reply["classes"], reply["probabilities"])
    elif "scores" in reply:
        columns |= _named("score", reply["classes"], reply["scores"])
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(map(_as_text, columns))
    writer.writerows(zip(*columns.values(), strict=True))
    return text.getvalue()


def _named(prefix: str, names: list[str] | None, rows: list[list[float]]) -> dict[str, Iterable[float]]:
    columns = list(zip(*rows, strict=True))
    if len(columns) == 1:
        return {prefix: columns[0]}
    return {f"{prefix}_{name}": column for name, column in zip(names or range(len(columns)), columns, strict=True)}


def _as_text(cell: str) -> str:
    """An apostrophe marks a cell as text. A class such as -1 needs none."""
    return cell if _NUMBER.fullmatch(cell) else _FORMULA.sub(r"\1'", printable(cell))
