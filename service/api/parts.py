"""What the routes are handed."""

from dataclasses import dataclass

from service.api.bodies import Spool
from service.engines.base import Engine
from service.jobs.runner import JobRunner
from service.keys import Keyring
from service.metrics import Metrics
from service.settings import Settings
from service.store.datasets import DatasetStore
from service.store.folder import DataFolder
from service.store.jobs import JobStore


@dataclass(frozen=True)
class Parts:
    settings: Settings
    keyring: Keyring
    metrics: Metrics
    engine: Engine
    folder: DataFolder
    spool: Spool
    datasets: DatasetStore
    jobs: JobStore
    runner: JobRunner
