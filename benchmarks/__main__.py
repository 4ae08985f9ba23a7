"""Times regfit through HTTP beside its peers, and prints Markdown tables.

Exits with 1 if regfit's answer is worse than a peer's or a side fails. A missed target is only reported.
"""

import argparse
import hashlib
import json
import os
import platform
import signal
import sys
from collections.abc import Iterator
from contextlib import closing, nullcontext
from dataclasses import asdict
from pathlib import Path

from benchmarks import report
from benchmarks.case import Case
from benchmarks.cases import CASES, CHECKS
from benchmarks.client import time_regfit
from benchmarks.custom import CustomCase
from benchmarks.peers.libraries import PEERS_FOLDER
from benchmarks.peers.race import Race
from benchmarks.problem import Arrays, Problem
from benchmarks.server import BenchmarkError, regfit_server
from benchmarks.timing import Outcome

LEGEND = """
Times are medians. Objective: regfit's largest excess over any peer's at any lambda, relative; at most 1e-6 passes.
"over": stopped at that time. †: saved from an earlier run, not timed beside regfit."""


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("filters", nargs="*", metavar="NAME", help="run only what has one of these in its name")
    parser.add_argument("--list", action="store_true", help="print the names and stop")
    parser.add_argument("--data", type=Path, metavar="FOLDER", help="holds the real data sets, else they are skipped")
    parser.add_argument("--only", choices=["regfit", "peers"], help="time one side alone")
    parser.add_argument("--saved-peers", action="store_true", help="reuse the peers' saved figures, and save new ones")
    return parser.parse_args()


def time_peers(
    race: Race, case: Case | CustomCase, problem: Problem | Arrays, arguments: argparse.Namespace
) -> tuple[list[Outcome], bool]:
    """The peers' outcomes, and whether they come from an earlier run."""
    digest = hashlib.sha256(case.fingerprint(problem).encode()).hexdigest()[:12]
    file = PEERS_FOLDER / "figures" / f"{case.name}-{digest}.json"
    if arguments.saved_peers and file.exists():
        return [Outcome(**fields) for fields in json.loads(file.read_text())], True
    if arguments.only == "regfit":
        return [], False
    outcomes = race.run(case, problem)
    if arguments.saved_peers:
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(json.dumps([asdict(outcome) for outcome in outcomes]))
    return outcomes, False


def speed_rows(cases: list[Case | CustomCase], arguments: argparse.Namespace) -> Iterator[report.Row]:
    with closing(Race()) as race, nullcontext() if arguments.only == "peers" else regfit_server() as server:

        def compare(case: Case | CustomCase, seed: int) -> report.Comparison:
            problem, true_features = case.draw(arguments.data, seed)
            if server is None:
                ours = None
            elif isinstance(case, CustomCase):
                ours = case.time_regfit(server, problem)
            else:
                ours = time_regfit(server, case, problem)
            peers = time_peers(race, case, problem, arguments)
            return report.Comparison(problem.shape, true_features, ours, *peers)

        for case in cases:
            try:
                yield report.speed_row(case, [compare(case, seed) for seed in range(case.draws)])
            except (BenchmarkError, OSError) as error:
                yield report.failure_row(case.name, error, report.SPEED_COLUMNS)


def resource_rows(names: list[str]) -> Iterator[report.Row]:
    for name in names:
        try:
            yield from CHECKS[name]()
        except (BenchmarkError, OSError) as error:
            yield report.failure_row(name, error, report.RESOURCE_COLUMNS)


def main() -> int:
    arguments = parse_arguments()

    def is_wanted(name: str) -> bool:
        return not arguments.filters or any(word in name for word in arguments.filters)

    cases = [case for case in CASES if is_wanted(case.name) and (arguments.data or not case.needs_data_folder)]
    checks = [name for name in CHECKS if is_wanted(name) and arguments.only != "peers"]
    if not cases and not checks:
        sys.exit("Nothing matches. See --list; the real data sets need --data.")
    if arguments.list:
        print(*(case.name for case in cases), *checks, sep="\n")
        return 0
    # Servers and peers are stopped on the way out.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    print(f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}")
    faults = 0
    if cases:
        faults += report.print_table(report.SPEED_COLUMNS, speed_rows(cases, arguments))
        print(LEGEND)
    if checks:
        faults += report.print_table(report.RESOURCE_COLUMNS, resource_rows(checks))
    return int(faults > 0)


if __name__ == "__main__":
    sys.exit(main())
