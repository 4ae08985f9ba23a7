"""The Dask task that stands for one of the service's."""

import pickle
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import Any

from service.engines.dask.host import Host, staying
from service.engines.dask.messages import Collect, Fetch
from service.engines.dask.spreading import Spread
from service.engines.dask.stay import Stay
from service.engines.failures import UNCOUNTED_BYTES, over_budget, worker_died
from service.engines.tasks import Task
from service.errors import ServiceError, explain
from service.work.context import Context
from solvers.monitor import Item, LocalMap, Monitor, Outcome

# A task that ends sooner is not worth sharing.
_ALONE_SECONDS = 0.25


def perform(key: str, pickled_task: bytes) -> bytes | ServiceError:
    """The task comes pickled, so that Dask neither looks inside it nor shows it on the dashboard."""
    with staying(key) as (host, stay):
        if stay is None:
            return worker_died()
        try:
            return _Performance(host, stay, pickle.loads(pickled_task)).run()
        # Includes Stopped, and the panics of libraries written in Rust.
        except BaseException as error:
            return explain(error)
        finally:
            host.datasets.trim(stay.terms.cache_bytes)


class _Performance(Monitor):
    def __init__(self, host: Host, stay: Stay, task: Task) -> None:
        self._host, self._stay, self._task = host, stay, task
        self._alone_until = time.monotonic() + _ALONE_SECONDS
        self._memory_bytes = 0

    def run(self) -> bytes:
        task, stay = self._task, self._stay
        for path in task.inputs().values():
            stay.ask(Fetch(path, held=False))
        places: dict[str, Any] = {name: stay.files.place(path) for name, path in task.paths().items()}
        places["datasets"] = self._host.datasets.place(task.datasets)
        if "folder" in places:
            places["folder"].mkdir(parents=True)
        context = Context(stay.terms.limits, self, places["datasets"], self._reserve_memory, self._fetch)
        reply: bytes = import_module(stay.terms.performer).perform(replace(task, **places), context)
        if "folder" in places:
            stay.ask(Collect(stay.files.sizes(task.paths()["folder"])))
        return reply

    def checkpoint(self) -> None:
        self._stay.checkpoint()

    def progress(self, fraction: float) -> None:
        self._stay.progress(fraction)

    def cores(self) -> int:
        return self._stay.cores()

    def spread(
        self,
        function: Callable[[Item], Outcome],
        items: Sequence[Item],
        local_map: LocalMap = map,
        arrived: Callable[[], None] = lambda: None,
    ) -> list[Outcome]:
        terms = replace(self._stay.terms, guest=True, memory_bytes=self._memory_bytes)
        return Spread(self._host, terms, function, items, arrived).run(local_map, self._alone_until)

    def _reserve_memory(self, total_bytes: int) -> None:
        if total_bytes > self._host.memory_budget:
            raise over_budget(total_bytes, "three quarters of a Dask worker's memory limit", self._host.memory_budget)
        self._memory_bytes = max(self._memory_bytes, total_bytes)
        if total_bytes > UNCOUNTED_BYTES:
            for other in list(self._host.stays.values()):
                other.stopping |= other.terms.guest

    def _fetch(self, place: Path) -> None:
        stay, cache = self._stay, self._host.datasets
        if place.parent != cache.place(self._task.datasets):
            if stay.ask(Fetch(stay.files.original(place), held=False)):
                place.mkdir(parents=True, exist_ok=True)
            return
        dataset = cache.original(place)
        held = cache.touch(dataset)
        if not stay.ask(Fetch(dataset, held)):
            cache.drop(dataset)
        elif not held:
            cache.add(dataset, stay.files.place(dataset))
