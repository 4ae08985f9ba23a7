"""What the API and the job runner ask of an engine."""

from collections.abc import Callable
from typing import Protocol

from service.engines.shares import Shares
from service.engines.tasks import Task

OnProgress = Callable[[float], None]


class Engine(Protocol):
    @property
    def why_not_ready(self) -> str | None:
        """None once there are warm workers. Anyone may read it, so it names no address."""

    @property
    def shares(self) -> Shares:
        """Of the workers that there are now."""

    async def run(self, task: Task, tenant: str, on_progress: OnProgress | None = None) -> bytes:
        """Waits for a worker, taking turns between tenants, and returns its answer or raises ServiceError.

        Cancelling this stops the computation, and CancelledError is raised only once it has stopped.
        """
