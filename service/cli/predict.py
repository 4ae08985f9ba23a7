"""`regfit predict`."""

import json
import re
import sys
from pathlib import Path
from typing import Annotated

import typer

from service.cli.failure import Code, CommandError, exiting
from service.cli.options import Json, Key, Reading, Url, check_outputs, read_object, reading_options
from service.cli.spreadsheet import predictions_csv


def predict(
    result: Annotated[str, typer.Argument(help="The file that `regfit fit -o` saved or, with --url, a job's id.")],
    data: Annotated[Path, typer.Argument(exists=True, dir_okay=False, help="The rows to predict.")],
    id_column: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="A column that names each row, to copy to the output.")
    ] = None,
    read: Reading = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", dir_okay=False, help="Save the predictions in place of printing.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Write JSON in place of CSV.")] = False,
    url: Url = None,
    key: Key = None,
) -> None:
    """Predict the rows of a file from a fitted model, as CSV."""
    from service.cli import terminal
    from service.cli.backend import add_file, open_backend

    with exiting():
        check_outputs([output], [Path(result), data])
        fitted, reading = _fitted(result, url, key), reading_options(read)
        if "model" not in fitted:
            message = f"{result} has no `model`: it is not a fit's result, or that fit has no features to predict from."
            raise CommandError(Code.BAD_INPUT, message)
        with open_backend(url, key) as backend, terminal.working("Predicting"):
            dataset_id, notices = add_file(backend, data, reading)
            rows = {"dataset_id": dataset_id, "id_column": id_column}
            reply = backend.predict({"model": fitted["model"], "data": rows})
        reply["warnings"] = notices + reply["warnings"]
        terminal.show_warnings(reply["warnings"])
        text = json.dumps(reply) + "\n" if as_json else predictions_csv(reply, fitted.get("task_names"))
        if output:
            output.write_bytes(text.encode())
        else:
            sys.stdout.buffer.write(text.encode())
            sys.stdout.buffer.flush()


def _fitted(result: str, url: str | None, key: str | None) -> Json:
    if url is None or not re.fullmatch("[0-9a-f]{32}", result):
        return read_object(Path(result))
    from service.cli.remote import connect

    with connect(url, key) as remote:
        return remote.result_of(result)
