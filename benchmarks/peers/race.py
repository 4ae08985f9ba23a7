"""Times a case's peers, each in a warmed process of its own."""

import math
import os
import select
import signal
import subprocess
import tempfile
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.case import Case
from benchmarks.client import csv_bytes, time_plain_endpoint
from benchmarks.custom import CustomCase
from benchmarks.peers.libraries import Library
from benchmarks.problem import Arrays, Problem
from benchmarks.server import ROOT, BenchmarkError, plain_server
from benchmarks.timing import Outcome, median_seconds

LONGEST_RUN = 60


class PeerProcess:
    """Takes a line of `folder<TAB>setting`, writes `solution` in the folder, and answers with the fit's seconds."""

    def __init__(self, library: Library) -> None:
        self._library = library
        self._process: subprocess.Popen[bytes] | None = None

    def run(self, folder: Path, setting: str, patience: float = LONGEST_RUN) -> float:
        """Raises TimeoutError once the fit itself has taken `patience` seconds."""
        if self._process is None:
            command, pipe = self._library.command(), subprocess.PIPE
            self._process = subprocess.Popen(command, cwd=ROOT, stdin=pipe, stdout=pipe, start_new_session=True)
        os.write(self._process.stdin.fileno(), f"{folder}\t{setting}\n".encode())
        self._read_line(LONGEST_RUN)  # The data is loaded.
        return float(self._read_line(patience))

    def stop(self) -> None:
        if self._process is not None:
            # The group holds the processes that it started for parallel folds.
            with suppress(ProcessLookupError):
                os.killpg(self._process.pid, signal.SIGKILL)
            self._process.communicate()
            self._process = None

    def _read_line(self, patience: float) -> bytes:
        line, pipe = b"", self._process.stdout.fileno()
        while not line.endswith(b"\n"):
            if not select.select([pipe], [], [], patience)[0]:
                self.stop()
                raise TimeoutError
            if not (byte := os.read(pipe, 1)):
                self.stop()
                raise BenchmarkError(f"{self._library.name} failed")
            line += byte
        return line


class Race:
    """Keeps the peers' processes from one case to the next."""

    def __init__(self) -> None:
        self._processes: dict[Library, PeerProcess] = {}

    def close(self) -> None:
        for process in self._processes.values():
            process.stop()

    def run(self, case: Case | CustomCase, problem: Problem | Arrays) -> list[Outcome]:
        transport = case.transport if isinstance(case, Case) else "stored"
        if transport == "json":
            with plain_server() as server:
                return [time_plain_endpoint(server, case, problem)]
        outcomes: list[Outcome] = []
        with tempfile.TemporaryDirectory() as temporary:
            small, full = Path(temporary, "small"), Path(temporary, "full")
            for folder, content in ((small, case.warm_up_problem()), (full, problem)):
                folder.mkdir()
                content.save(folder)
                if transport == "csv":
                    (folder / "table.csv").write_bytes(csv_bytes(content))
            for library in case.peers:
                process = self._processes.setdefault(library, PeerProcess(library))
                for setting in library.settings(problem):
                    name = library.name if setting == "default" else f"{library.name} ({setting})"
                    best = min((outcome.seconds for outcome in outcomes if outcome.objectives), default=math.inf)
                    patience = min(LONGEST_RUN, 1.1 * best + 1)
                    process.run(small, setting)
                    try:
                        seconds = median_seconds(partial(process.run, full, setting, patience), best)
                    except TimeoutError:
                        outcomes.append(Outcome(name, patience))
                    else:
                        outcomes.append(case.outcome(name, seconds, problem, np.fromfile(full / "solution")))
        return outcomes
