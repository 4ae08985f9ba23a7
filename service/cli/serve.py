"""`regfit serve`."""

from pathlib import Path
from typing import Annotated

import typer

from service.cli.failure import Code, CommandError, exiting


def serve(
    host: Annotated[
        str | None, typer.Option(help="Where to listen. Beyond loopback, calls need a key.", show_default="127.0.0.1")
    ] = None,
    port: Annotated[int | None, typer.Option(help="0 takes any free port.", show_default="8000")] = None,
    workers: Annotated[int | None, typer.Option(help="Worker processes.", show_default="one per core")] = None,
    data_dir: Annotated[Path | None, typer.Option(help="Holds datasets and jobs.", show_default=".regfit")] = None,
    dask: Annotated[
        str | None,
        typer.Option(metavar="ADDRESS", help="Run fits on this Dask scheduler's workers, such as tcp://host:8786."),
    ] = None,
) -> None:
    """Start the service. Each option is also a REGFIT_* variable, such as REGFIT_DATA_DIR."""
    from service.cli.environment import read_settings
    from service.errors import StartupError
    from service.server import run_server

    with exiting():
        try:
            run_server(read_settings(host=host, port=port, workers=workers, data_dir=data_dir, dask=dask))
        except (StartupError, OSError) as error:
            raise CommandError(Code.FAILED, f"regfit cannot start: {error}") from None
