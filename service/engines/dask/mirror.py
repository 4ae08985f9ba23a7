"""A Dask worker's copies of the service's files. Each is known by its path on the service's disk."""

import os
import shutil
from pathlib import Path
from threading import Lock


class Mirror:
    def __init__(self, root: Path) -> None:
        self._root = root

    def place(self, original: Path) -> Path:
        return self._root / original.relative_to("/")

    def original(self, place: Path) -> Path:
        return "/" / place.relative_to(self._root)

    def write(self, original: Path, piece: bytes) -> None:
        place = self.place(original)
        place.parent.mkdir(parents=True, exist_ok=True)
        with place.open("ab") as file:
            file.write(piece)

    def read(self, original: Path, offset: int, size: int) -> bytes:
        with self.place(original).open("rb") as file:
            return os.pread(file.fileno(), size, offset)

    def sizes(self, folder: Path) -> dict[Path, int]:
        return {self.original(file): file.stat().st_size for file in self.place(folder).rglob("*") if file.is_file()}

    def remove(self) -> None:
        shutil.rmtree(self._root, ignore_errors=True)


class DatasetCache(Mirror):
    """A dataset's id is a digest of its content, so a copy never goes stale."""

    def __init__(self, root: Path) -> None:
        super().__init__(root)
        # Least recently used first.
        self._sizes: dict[Path, int] = {}
        self._lock = Lock()

    def held(self) -> list[Path]:
        return list(self._sizes)

    def touch(self, dataset: Path) -> bool:
        """Whether it is here."""
        with self._lock:
            if dataset in self._sizes:
                self._sizes[dataset] = self._sizes.pop(dataset)
            return dataset in self._sizes

    def add(self, dataset: Path, whole_copy: Path) -> None:
        with self._lock:
            self.place(dataset).parent.mkdir(parents=True, exist_ok=True)
            whole_copy.rename(self.place(dataset))
            self._sizes[dataset] = sum(self.sizes(dataset).values())

    def drop(self, dataset: Path) -> None:
        with self._lock:
            self._sizes.pop(dataset, None)
            shutil.rmtree(self.place(dataset), ignore_errors=True)

    def trim(self, most_bytes: int) -> None:
        for dataset in self.held():
            if sum(self._sizes.values()) > most_bytes:
                self.drop(dataset)
