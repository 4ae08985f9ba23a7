"""Loads a server of its own with 64 clients while killing its processes. Exits with 1 if a promise was broken."""

import argparse
import sys
import tempfile
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

import numpy as np

from benchmarks.load.caller import BROKEN
from benchmarks.load.run import Outcome, Phase, run
from benchmarks.load.target import Kill
from benchmarks.load.work import SMALL_FIT
from benchmarks.report import Row, duration, heading


def _small_fits(name: str, phase: Phase, avoided: Sequence[Kill] = ()) -> Row:
    """Leaves out the time from each avoided kill until all workers were warm again, and the calls that touch it."""
    seconds = phase.ended - phase.started - sum(kill.mended - kill.sent for kill in avoided)
    times = [
        call.ended - call.started
        for call in phase.calls
        if (call.kind, call.status) == (SMALL_FIT, 200)
        and call.started <= phase.ended
        and not any(kill.sent <= call.ended and call.started <= kill.mended for kill in avoided)
    ]
    latencies = map(duration, np.quantile(times, [0.5, 0.99, 1])) if times else ("", "", "")
    return Row((name, f"{seconds:.0f}", f"{len(times) / seconds:,.0f}", *latencies))


def _print(outcome: Outcome) -> None:
    print(heading(("Small fits", "Seconds", "Per second", "Median", "p99", "Slowest")))
    print(_small_fits("Alone", outcome.alone))
    print(_small_fits("While long jobs run", outcome.beside_jobs))
    print(_small_fits("With jobs and uploads, between kills", outcome.mixed, outcome.kills))
    print(_small_fits("With jobs, uploads and kills", outcome.mixed))

    print(heading(("Call under kills", "Reply", "Count")))
    replies = Counter((call.kind, call.status, call.code or "") for call in outcome.mixed.calls)
    for (kind, status, code), count in sorted(replies.items()):
        print(Row((kind, "broken" if status == BROKEN else f"{status} {code}".strip(), f"{count:,}")))

    print(heading(("At rest", "Before", "After")))
    for name, before in asdict(outcome.before).items():
        print(Row((name, f"{before:,}", f"{getattr(outcome.after, name):,}")))

    servers = sum(kill.of_server for kill in outcome.kills)
    print(f"\nKills: {servers} of the server, {len(outcome.kills) - servers} of workers.")
    print(f"Jobs: {len(outcome.jobs.submitted)}, of {duration(outcome.jobs.seconds_alone)} each on an idle service.")
    print(*outcome.faults or ["No promise was broken."], sep="\n")


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.load", description=__doc__)
    parser.add_argument("--seconds", type=float, default=300, help="the length of the phase with kills (300)")
    parser.add_argument("--seed", type=int, default=0, help="chooses when to kill, and which worker")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        outcome = run(Path(folder), arguments.seconds, arguments.seed)
    _print(outcome)
    return 1 if outcome.faults else 0


if __name__ == "__main__":
    sys.exit(main())
