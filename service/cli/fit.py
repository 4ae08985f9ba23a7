"""`regfit fit`."""

import json
from pathlib import Path
from typing import Annotated

import typer

from service.cli.failure import Code, CommandError, exiting
from service.cli.options import Json, Key, Reading, Url, check_outputs, read_object, reading_options


def fit(
    data: Annotated[
        Path | None,
        typer.Argument(exists=True, dir_okay=False, help="A CSV, Excel, Parquet, Arrow, npz or svmlight file."),
    ] = None,
    target: Annotated[str | None, typer.Option(metavar="COLUMN", help="The column to predict.")] = None,
    penalty: Annotated[str | None, typer.Option(metavar="NAME", help="Such as lasso, ridge or elastic_net.")] = None,
    loss: Annotated[str | None, typer.Option(metavar="NAME", help="By default the target decides.")] = None,
    strength: Annotated[float | None, typer.Option("--lambda", help="By default validation chooses it.")] = None,
    exclude: Annotated[
        list[str] | None, typer.Option(metavar="COLUMN", help="A column that is not a feature. May be repeated.")
    ] = None,
    categorical: Annotated[
        list[str] | None, typer.Option(metavar="COLUMN", help="A column to read as text. May be repeated.")
    ] = None,
    test: Annotated[
        Path | None, typer.Option(exists=True, dir_okay=False, help="Rows to measure the held-out error on.")
    ] = None,
    spec: Annotated[
        Path | None,
        typer.Option(exists=True, dir_okay=False, help="Every other option, as a request to /v1/fit. Flags win."),
    ] = None,
    read: Reading = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", dir_okay=False, help="Save the result, for `regfit predict`.")
    ] = None,
    report: Annotated[Path | None, typer.Option(dir_okay=False, help="Save an HTML page of plots.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the result in place of its summary.")] = False,
    url: Url = None,
    key: Key = None,
) -> None:
    """Fit a model to a file, and show how good it is."""
    from service.cli import terminal
    from service.cli.backend import add_file, open_backend

    with exiting():
        check_outputs([output, report], [data, test, spec])
        request, reading = read_object(spec) if spec else {}, reading_options(read)
        _override(request, {"penalty": penalty, "loss": loss, "lambda": strength})
        _override(_part(request, "data"), {"target": target, "exclude": exclude, "categorical": categorical})
        if not (data or spec):
            raise CommandError(Code.BAD_INPUT, "Name a data file, or give --spec with the data in it.")
        if "penalty" not in request:
            raise CommandError(Code.BAD_INPUT, "Give --penalty, such as lasso, ridge or elastic_net.")
        with open_backend(url, key) as backend:
            notices = []
            with terminal.working("Reading") as bar:
                for field, path in {"data": data, "test": test}.items():
                    if path:
                        _part(request, field)["dataset_id"], of_file = add_file(backend, path, reading)
                        notices += of_file
                bar.describe("Fitting")
                result = backend.fit(request, bar.advance_to)
            result["warnings"] = notices + result["warnings"]
            # Saved first: a pipe that closes early must not cost the result.
            if output:
                output.write_text(json.dumps(result) + "\n")
            try:
                if report:
                    with terminal.working("Drawing"):
                        report.write_bytes(backend.report())
            finally:
                if as_json:
                    terminal.show_json(result)
                else:
                    terminal.show_result(result)
    if not result["diagnostics"]["converged"]:
        raise typer.Exit(Code.NOT_CONVERGED)


def _override(fields: Json, flags: Json) -> None:
    fields.update({name: value for name, value in flags.items() if value is not None})


def _part(request: Json, field: str) -> Json:
    part = request[field] = request.get(field) or {}
    if not isinstance(part, dict):
        raise CommandError(Code.BAD_INPUT, f"`{field}` in --spec must be a JSON object.")
    return part
