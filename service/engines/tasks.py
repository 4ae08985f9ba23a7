"""What a worker can be asked to do. Each task is answered with JSON bytes."""

from dataclasses import dataclass
from pathlib import Path

from service.schemas.datasets import UploadOptions

# A large body stays on disk until a worker reads it.
Body = bytes | Path


@dataclass(frozen=True)
class Task:
    # The folder of the caller's datasets.
    datasets: Path


@dataclass(frozen=True)
class Fit(Task):
    body: Body


@dataclass(frozen=True)
class Check(Task):
    """Validates a FitSpec without solving it, and lists the datasets that it needs."""

    body: Body


@dataclass(frozen=True)
class Predict(Task):
    body: Body
    # The folder of the caller's jobs.
    jobs: Path


@dataclass(frozen=True)
class Ingest(Task):
    """Reads `upload` into the empty `folder`, and describes it."""

    upload: Path
    options: UploadOptions
    folder: Path
