"""The `regfit` command."""

from pathlib import Path
from typing import Annotated, Any

import typer

main = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)


@main.callback()
def regfit() -> None:
    """Fits regularised models, with a proof of optimality and an honest held-out error."""


@main.command()
def serve(
    host: Annotated[
        str | None, typer.Option(help="Where to listen. Beyond loopback, calls need a key.", show_default="127.0.0.1")
    ] = None,
    port: Annotated[int | None, typer.Option(help="0 takes any free port.", show_default="8000")] = None,
    workers: Annotated[int | None, typer.Option(help="Worker processes.", show_default="one per core")] = None,
    data_dir: Annotated[Path | None, typer.Option(help="Holds datasets and jobs.", show_default=".regfit")] = None,
) -> None:
    """Start the service. Each option is also a REGFIT_* variable, such as REGFIT_DATA_DIR."""
    # Imported here so that --help is quick.
    from pydantic import ValidationError

    from service.errors import StartupError
    from service.server import run_server
    from service.settings import Settings

    flags: dict[str, Any] = {"host": host, "port": port, "workers": workers, "data_dir": data_dir}
    try:
        run_server(Settings(**{name: value for name, value in flags.items() if value is not None}))
    except ValidationError as invalid:
        for error in invalid.errors():
            typer.echo(f"REGFIT_{str(error['loc'][0]).upper()}: {error['msg']}", err=True)
        raise typer.Exit(2) from None
    except (StartupError, OSError) as error:
        typer.echo(f"regfit cannot start: {error}", err=True)
        raise typer.Exit(1) from None
