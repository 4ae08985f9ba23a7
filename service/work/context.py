"""What a worker's functions are handed besides the request."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from service.limits import Limits
from solvers.monitor import Monitor


@dataclass(frozen=True)
class Context:
    """The defaults suit a call in the same process, with no stored datasets and no shared budget."""

    limits: Limits = field(default_factory=Limits)
    monitor: Monitor = field(default_factory=Monitor)
    # Holds one folder per dataset id, for this caller alone.
    datasets: Path | None = None
    # Waits until the call may hold this many bytes in all; raises if it never may.
    wait_for_memory: Callable[[int], None] = lambda _: None
    # Brings a stored dataset's or job's folder to this machine, if it exists and is kept on another.
    fetch: Callable[[Path], None] = lambda _: None
