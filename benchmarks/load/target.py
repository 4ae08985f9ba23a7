"""The service under load: killing its processes, restarting it, and measuring what it holds."""

import random
import threading
import time
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import psutil

from tests.servers import Server, eventually, has_ended

TENANTS = ("first", "second")
_START_SECONDS = 600


@dataclass(frozen=True)
class Kill:
    """Times of `time.monotonic`: before the signal, once the process was gone, and once all workers were warm."""

    of_server: bool
    sent: float
    gone: float
    mended: float


@dataclass(frozen=True)
class Level:
    server_bytes: int
    largest_worker_bytes: int
    handles: int
    disk_bytes: int
    files: int


class Target:
    def __init__(self, folder: Path) -> None:
        self.kills: list[Kill] = []
        self.listening = threading.Event()
        # How often the log said that each job had succeeded.
        self.successes: Counter[str] = Counter()
        self._folder = folder
        self._running = ExitStack()

    def __enter__(self) -> Self:
        with ExitStack() as undo:
            undo.push(self._running)
            self._start()
            undo.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._running.close()

    def kill_worker(self, chance: random.Random) -> None:
        worker = chance.choice(self.server.workers())
        sent = time.monotonic()
        worker.kill()
        eventually(lambda: has_ended(worker))
        gone = time.monotonic()
        eventually(lambda: worker not in self.server.workers())
        _patiently(lambda: self.server.metric("warm_workers") == self._warm_count)
        self.kills.append(Kill(False, sent, gone, time.monotonic()))

    def kill_server(self) -> None:
        """Fails if a worker outlives it."""
        workers = self.server.workers()
        self.listening.clear()
        sent = time.monotonic()
        self.server.kill()
        gone = time.monotonic()
        eventually(lambda: all(map(has_ended, workers)))
        self.read_log()
        self._running.close()
        self._start()
        self.kills.append(Kill(True, sent, gone, time.monotonic()))

    def read_log(self) -> None:
        """Once for each server, when its work is over."""
        endings = self.server.events("job attempt ended")
        self.successes.update(entry["job_id"] for entry in endings if entry["status"] == "succeeded")

    def level(self) -> Level:
        """Fails unless the service comes to rest, with nothing reserved."""
        gauges = ("busy_workers", "waiting_calls", "reserved_memory_bytes", "reserved_disk_bytes")
        eventually(lambda: not any(map(self.server.metric, gauges)))
        # The server closes its ends of the callers' connections a moment after they do.
        time.sleep(0.5)
        parent, workers = psutil.Process(self.server.process.pid), self.server.workers()
        return Level(
            server_bytes=parent.memory_info().rss,
            largest_worker_bytes=max(worker.memory_info().rss for worker in workers),
            handles=sum(process.num_fds() for process in (parent, *workers)),
            disk_bytes=sum(path.stat().st_size for path in self.server.data_dir.rglob("*") if path.is_file()),
            files=len(self.server.files()),
        )

    def _start(self) -> None:
        keys = ",".join(f"{tenant}:{tenant}" for tenant in TENANTS)
        # With attempts to spare, every job has to succeed however unlucky it is.
        server = Server(self._folder, wait_until_ready=False, workers="", api_keys=keys, max_job_attempts=1000)
        self.server = self._running.enter_context(server)
        self.listening.set()
        _patiently(lambda: server.client.get("/readyz").is_success)
        self._warm_count = server.metric("warm_workers")


def _patiently(condition: Callable[[], bool]) -> None:
    """Asks seldom, so that the asking is no load of its own."""
    eventually(lambda: time.sleep(0.1) or condition(), _START_SECONDS)
