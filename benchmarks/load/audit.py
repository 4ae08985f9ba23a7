"""The promises that must hold after the load. Each function yields those that were broken."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

from benchmarks.load.caller import BROKEN, Call, Caller
from benchmarks.load.target import Kill, Level
from benchmarks.load.work import LongJobs

_MEBIBYTE = 2**20
# Allocators keep freed memory for the next task, and SQLite reuses its write-ahead log without shrinking it.
_ALLOWED_GROWTH = Level(
    server_bytes=64 * _MEBIBYTE, largest_worker_bytes=256 * _MEBIBYTE, handles=0, disk_bytes=8 * _MEBIBYTE, files=0
)


def unexplained_failures(calls: list[Call], kills: list[Kill]) -> Iterator[str]:
    """A server's death explains the connections that were open. A worker's explains one `worker_died`."""
    unused = list(kills)
    unexplained: Counter[tuple[str, int, str | None]] = Counter()
    for call in sorted((call for call in calls if call.has_failed), key=lambda call: call.ended):
        during = [kill for kill in unused if kill.sent <= call.ended and call.started <= kill.gone]
        workers = [kill for kill in during if not kill.of_server]
        if call.code == "worker_died" and workers:
            unused.remove(workers[0])
        elif not (call.status == BROKEN and any(kill.of_server for kill in during)):
            unexplained[call.kind, call.status, call.code] += 1
    for (kind, status, code), count in unexplained.items():
        outcome = "a broken connection" if status == BROKEN else f"{status} {code}"
        yield f"{count} x {kind} ended in {outcome}, which no kill explains."


def lost_or_doubled_jobs(caller: Caller, jobs: LongJobs, successes: Counter[str]) -> Iterator[str]:
    """The tenant has one job for each key it sent and no other, and each has ended once."""
    mine = [job for job in jobs.submitted if job.tenant == caller.tenant]
    stored, accepted = (
        Counter(item["id"] for item in listed(caller, "/v1/jobs")),
        Counter(job.id for job in mine),
    )
    yield from (f"Job {id} was lost." for id in accepted - stored)
    yield from (f"Job {id} is stored, but no submission returned it." for id in stored - accepted)
    for job in mine:
        again = jobs.submit(caller, job.key)
        if (again["id"], again.get("finished_at")) != (job.id, job.finished_at) or successes[job.id] > 1:
            yield f"Job {job.id} was recorded twice."
        else:
            jobs.check(again)


def leaks(before: Level, after: Level) -> Iterator[str]:
    for name, allowed in asdict(_ALLOWED_GROWTH).items():
        if getattr(after, name) > getattr(before, name) + allowed:
            yield f"{name} went from {getattr(before, name):,} to {getattr(after, name):,}."


def listed(caller: Caller, path: str) -> list[Any]:
    page = caller.ask("list", "GET", path)
    items: list[Any] = page["items"]
    while "next_cursor" in page:
        page = caller.ask("list", "GET", f"{path}?cursor={page['next_cursor']}")
        items += page["items"]
    return items
