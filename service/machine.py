"""What this machine, or the container on it, lets the service use."""

from pathlib import Path

import loky
import psutil

_CGROUP_MEMORY_LIMITS = [Path("/sys/fs/cgroup/memory.max"), Path("/sys/fs/cgroup/memory/memory.limit_in_bytes")]


def usable_cores() -> int:
    """Honours CPU affinity and a container's quota."""
    return int(loky.cpu_count())


def usable_memory() -> int:
    limits = [path.read_text().strip() for path in _CGROUP_MEMORY_LIMITS if path.exists()]
    return min([psutil.virtual_memory().total, *(int(limit) for limit in limits if limit != "max")])
