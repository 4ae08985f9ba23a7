"""Fits every loss and penalty pair with its default settings, and prints Markdown tables.

Exits with 1 if a fit fails or does not converge, or a limit is not enforced.
"""

import argparse
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from threadpoolctl import threadpool_limits

from benchmarks.report import Row, print_table
from benchmarks.server import regfit_server
from benchmarks.sweep import growth, limits, trials
from benchmarks.sweep.callers import AsJob, Caller, InProcess, OnCommandLine, OverHttp
from benchmarks.sweep.inputs import inputs
from benchmarks.sweep.requests import Pair, pairs
from service.work.warm import warm_up

_WORST = 30


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.sweep", description=__doc__)
    parser.add_argument(
        "filters", nargs="*", metavar="FILTER", help="inputs, penalties or losses, as in: wide,tall lasso hinge"
    )
    parser.add_argument("--data", type=Path, metavar="FOLDER", help="holds the real data sets, else they are skipped")
    parser.add_argument("--through", choices=["http", "jobs", "command", "process"], default="http")
    parser.add_argument("--one-path", action="store_true", help="leave out validation")
    parser.add_argument("--time-limit", type=float, default=30, metavar="SECONDS", help="for each fit")
    parser.add_argument("--check", choices=["sweep", "growth", "limits"], default="sweep")
    return parser.parse_args()


@contextmanager
def open_caller(through: str, time_limit: float) -> Iterator[Caller]:
    if through in ("process", "command"):
        warm_up()
        yield (InProcess if through == "process" else OnCommandLine)(time_limit)
    else:
        with regfit_server() as server:
            yield (OverHttp if through == "http" else AsJob)(time_limit, server)


def matching(filters: list[str], *words: str) -> list[Pair]:
    """Every filter must match, by one of its words."""
    return [pair for pair in pairs() if all({*words, *pair.words} & set(each.split(",")) for each in filters)]


def sweep(arguments: argparse.Namespace) -> int:
    ranked: list[tuple[float, Row]] = []

    def rows(caller: Caller) -> Iterator[Row]:
        for name, make in inputs(arguments.data).items():
            if chosen := matching(arguments.filters, name):
                for rank, row in trials.ranked_rows(caller, name, make(), chosen, arguments.one_path):
                    ranked.append((rank, row))
                    yield row

    with open_caller(arguments.through, arguments.time_limit) as caller:
        faults = print_table(trials.COLUMNS, rows(caller))
    if not ranked:
        sys.exit(f"Nothing matches. The inputs are {', '.join(inputs(arguments.data))}.")
    print("\nThe worst:")
    ranked.sort(key=lambda entry: -entry[0])
    print_table(trials.COLUMNS, (row for _, row in ranked[: faults + _WORST]))
    return faults


def main() -> int:
    arguments = parse_arguments()
    # The server is stopped on the way out.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    # As in a worker.
    threadpool_limits(1, "blas")
    if arguments.check == "limits":
        return print_table(limits.COLUMNS, limits.rows())
    if arguments.check == "growth":
        warm_up()
        return print_table(growth.COLUMNS, growth.rows(matching(arguments.filters), arguments.time_limit))
    return sweep(arguments)


if __name__ == "__main__":
    sys.exit(int(main() > 0))
