"""Two calm phases that set the level, the mixed load with its kills, and then the audit."""

import random
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from benchmarks.load import audit
from benchmarks.load.caller import Call, Caller
from benchmarks.load.target import TENANTS, Kill, Level, Target
from benchmarks.load.work import LongJobs, SmallFits, Uploads
from benchmarks.server import BenchmarkError

Step = Callable[[Caller], None]

_CLIENTS, _JOB_CLIENTS, _UPLOAD_CLIENTS = 64, 4, 4
_SECONDS_PER_KILL = 8


@dataclass(frozen=True)
class Phase:
    started: float
    ended: float
    calls: list[Call]


@dataclass(frozen=True)
class Outcome:
    alone: Phase
    beside_jobs: Phase
    mixed: Phase
    kills: list[Kill]
    jobs: LongJobs
    before: Level
    after: Level
    faults: list[str]


def run(folder: Path, seconds: float, seed: int) -> Outcome:
    """`seconds` is the length of the mixed phase, which goes on longer if the restarts need it."""
    faults: list[str] = []
    with Target(folder) as target:
        small, uploads = SmallFits(), Uploads()
        with _one_per_tenant(target) as callers:
            # Jobs grow with the run, so that a short one still sees some end.
            jobs = LongJobs(callers, folds=min(max(3, round(seconds)), 200))
            for caller in callers:
                uploads.step(caller)
        calm = partial(time.sleep, seconds / 15)
        alone = _drive(target, small.step, [], calm, faults)
        beside_jobs = _drive(target, small.step, [jobs.step] * len(TENANTS), calm, faults)
        before, calm_jobs = target.level(), {job.id for job in jobs.submitted}

        heavy = [jobs.step] * _JOB_CLIENTS + [uploads.step] * _UPLOAD_CLIENTS
        mixed = _drive(target, small.step, heavy, partial(_kill_at_random, target, seconds, seed), faults)

        target.read_log()
        with _one_per_tenant(target) as callers:
            for caller in callers:
                faults += audit.lost_or_doubled_jobs(caller, jobs, target.successes)
                for job in audit.listed(caller, "/v1/jobs"):
                    if job["id"] not in calm_jobs:
                        caller.ask("delete", "DELETE", f"/v1/jobs/{job['id']}")
        after = target.level()
    faults += audit.unexplained_failures(alone.calls + beside_jobs.calls + mixed.calls, target.kills)
    faults += audit.leaks(before, after)
    return Outcome(alone, beside_jobs, mixed, target.kills, jobs, before, after, faults)


@contextmanager
def _one_per_tenant(target: Target) -> Iterator[list[Caller]]:
    with ExitStack() as stack:
        yield [stack.enter_context(closing(Caller(target, tenant))) for tenant in TENANTS]


def _drive(target: Target, usual: Step, others: list[Step], meanwhile: Callable[[], None], faults: list[str]) -> Phase:
    """Each client repeats its step until `meanwhile` returns, and finishes the step that it is in."""
    over = threading.Event()

    def repeat(number: int, step: Step) -> list[Call]:
        with closing(Caller(target, TENANTS[number % len(TENANTS)])) as caller:
            try:
                while not over.is_set():
                    step(caller)
            except BenchmarkError as error:
                faults.append(str(error))
            return caller.calls

    with ThreadPoolExecutor(_CLIENTS) as pool:
        started = time.monotonic()
        clients = pool.map(repeat, range(_CLIENTS), others + [usual] * (_CLIENTS - len(others)))
        try:
            meanwhile()
        finally:
            over.set()
        return Phase(started, time.monotonic(), [call for calls in clients for call in calls])


def _kill_at_random(target: Target, seconds: float, seed: int) -> None:
    """The server is spared in the last third, because a restart would hide what it leaks."""
    chance = random.Random(seed)
    count = max(3, round(seconds / _SECONDS_PER_KILL))
    started = time.monotonic()
    for turn in range(count):
        due = started + seconds * (turn + chance.random()) / (count + 1)
        # Some work gets under way between kills, however long the last one took to mend.
        time.sleep(max(due - time.monotonic(), chance.uniform(0.5, 1.5)))
        if turn % 3 == 1 and turn < count * 2 / 3:
            target.kill_server()
        else:
            target.kill_worker(chance)
    time.sleep(max(started + seconds - time.monotonic(), 0))
