"""What this machine, or the container on it, lets the service use."""

from pathlib import Path

import loky
import psutil

# The environment of a process that fits: the solvers share out the cores themselves.
ONE_THREAD = dict.fromkeys(
    ["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"], "1"
)
_CGROUP_MEMORY_LIMITS = [Path("/sys/fs/cgroup/memory.max"), Path("/sys/fs/cgroup/memory/memory.limit_in_bytes")]


def usable_cores() -> int:
    """Honours CPU affinity and a container's quota."""
    return int(loky.cpu_count())


def usable_memory() -> int:
    limits = [path.read_text().strip() for path in _CGROUP_MEMORY_LIMITS if path.exists()]
    return min([psutil.virtual_memory().total, *(int(limit) for limit in limits if limit != "max")])
