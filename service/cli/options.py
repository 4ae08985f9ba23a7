"""The options that `fit` and `predict` share, and the files that they name."""

import json
import os
from pathlib import Path
from typing import Annotated, Any

import typer

from service.cli.failure import Code, CommandError

Json = dict[str, Any]

Url = Annotated[
    str | None,
    typer.Option("--url", metavar="URL", help="A service to do the work, in place of this process."),
]
Key = Annotated[
    str | None,
    typer.Option(
        "--key",
        metavar="KEY",
        envvar="REGFIT_API_KEY",
        help="The service's key. Prefer the variable: others can see a command line.",
    ),
]
Reading = Annotated[
    list[str] | None,
    typer.Option("--read", metavar="NAME=VALUE", help="How to read an ambiguous file, such as decimal=comma."),
]


def reading_options(pairs: list[str] | None) -> dict[str, str]:
    if not all("=" in pair for pair in pairs or []):
        raise CommandError(Code.BAD_INPUT, "--read takes NAME=VALUE, such as decimal=comma.")
    return dict(pair.split("=", 1) for pair in pairs or [])


def read_object(path: Path) -> Json:
    try:
        content = json.loads(path.read_bytes())
    except (OSError, ValueError, RecursionError) as error:
        raise CommandError(Code.BAD_INPUT, f"{path} cannot be read as JSON: {error}") from None
    if not isinstance(content, dict):
        raise CommandError(Code.BAD_INPUT, f"{path} must hold a JSON object.")
    return content


def check_outputs(outputs: list[Path | None], inputs: list[Path | None]) -> None:
    """Before the work, so that none of it is lost for want of a folder, and no input is written over."""
    taken = [path for path in inputs if path and path.exists()]
    for path in filter(None, outputs):
        if any(_same(path, other) for other in taken):
            raise CommandError(Code.BAD_INPUT, f"{path} is named twice, and would be written over.")
        if not (os.access(path, os.W_OK) or (path.parent.is_dir() and os.access(path.parent, os.W_OK))):
            raise CommandError(Code.BAD_INPUT, f"{path} cannot be written: its folder is missing or read-only.")
        taken.append(path)


def _same(path: Path, other: Path) -> bool:
    return path.samefile(other) if path.exists() and other.exists() else path.resolve() == other.resolve()
