"""How the workers are divided, so that no kind of caller can take them all."""

from dataclasses import dataclass
from typing import Self


@dataclass(frozen=True)
class Shares:
    workers: int
    workers_per_tenant: int
    jobs: int
    jobs_per_tenant: int
    # Every replica draws on these same workers, so the jobs of all count.
    between_replicas: bool = False

    @classmethod
    def of(cls, wanted_workers: int, tenants: int) -> Self:
        """Jobs leave one worker for calls. Where there are several tenants, each leaves one for the others."""
        for_others = 1 if tenants > 1 else 0
        workers = max(wanted_workers, 2 + for_others)
        return cls(workers, workers - for_others, jobs=workers - 1, jobs_per_tenant=workers - 1 - for_others)
