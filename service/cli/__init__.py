"""The `regfit` command. A command imports what it needs only when it runs, so that --help is quick."""

import typer

from service.cli.fit import fit
from service.cli.predict import predict
from service.cli.serve import serve

main = typer.Typer(
    help="Fits regularised models, with a proof of optimality and an honest held-out error.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    # Rich would add a third to the time that --help takes.
    rich_markup_mode=None,
)
for command in (serve, fit, predict):
    main.command()(command)
