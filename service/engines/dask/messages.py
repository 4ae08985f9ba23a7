"""What passes between a Dask worker and whoever has booked it."""

import platform
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

from service.limits import Limits


@dataclass(frozen=True)
class Terms:
    """What a worker is booked for."""

    # The module with `warm_up()` and `perform(task, context)`.
    performer: str
    limits: Limits
    cache_bytes: int
    # A guest does a share of another worker's task, and gives way to any task of this worker's own.
    guest: bool = False
    memory_bytes: int = 0


@dataclass(frozen=True)
class Fetch:
    """Asks for a file or folder of the service's. The answer is whether it exists."""

    path: Path
    # The worker has a copy, which is good unless the original has been deleted.
    held: bool


@dataclass(frozen=True)
class Collect:
    """Asks the service to take the files that the task has made."""

    sizes: dict[Path, int]


@dataclass(frozen=True)
class Report:
    progress: float = 0.0
    request: Fetch | Collect | None = None


def versions() -> dict[str, str]:
    """What must be the same throughout the cluster, because pickles pass between its processes."""
    python = ".".join(platform.python_version_tuple()[:2])
    return {"Python": python} | {name: version(name) for name in ("regfit", "distributed", "numpy", "scipy")}
