"""What a worker can be asked to do. Each task is answered with bytes: JSON, unless it says otherwise."""

from dataclasses import dataclass
from pathlib import Path

from service.limits import MEBIBYTE
from service.schemas.datasets import UploadOptions

# A large body stays on disk until a worker reads it.
Body = bytes | Path


@dataclass(frozen=True)
class Task:
    # The folder of the caller's datasets.
    datasets: Path

    @property
    def may_be_brief(self) -> bool:
        """Whether it is small, and can be stopped and begun again. Only running it shows how long it takes."""
        match self:
            case Fit(body=bytes()) | Predict(body=bytes()):
                return True
            case Check(body=Path() as spec):
                return spec.stat().st_size < MEBIBYTE
        return False

    def paths(self) -> dict[str, Path]:
        """The fields that an engine with no shared disk has to translate."""
        return {name: value for name, value in vars(self).items() if isinstance(value, Path)}

    def inputs(self) -> dict[str, Path]:
        """The files that the task is sure to read."""
        return {name: path for name, path in self.paths().items() if name not in ("datasets", "jobs", "folder")}


@dataclass(frozen=True)
class Fit(Task):
    body: Body
    # The answer then has a second line: the figures for a report.
    with_figures: bool = False


@dataclass(frozen=True)
class Report(Task):
    """Draws a fit's figures, and answers with HTML."""

    figures: Body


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
