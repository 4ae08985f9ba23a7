"""The files under the operator's root, which no path or link may leave."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import fsspec
import pyarrow as pa
from fsspec.implementations.local import LocalFileSystem

from service.datasets.checks import quoted
from solvers.errors import ProblemError
from solvers.runtime import checkpoint

FIELD = "data.parquet_folder"
# Writers leave their logs and unfinished files under such names.
_HIDDEN = (".", "_")
# These keep the books of a table whose folder also holds files that it has since replaced.
_TABLE_LOGS = ("_delta_log", ".hoodie")


@dataclass(frozen=True)
class Root:
    """Paths are relative to `url`, and messages never show it."""

    url: str

    def files(self, folder: str, most: int) -> list[str]:
        """Those in the folder and below it, sorted."""
        names = folder.removesuffix("/").split("/")
        if any(name in ("", ".", "..") or "\\" in name or not name.isprintable() for name in names):
            raise ProblemError(FIELD, "Give a folder's path below the root, such as `sales/2024`, without `.` or `..`.")
        files: list[str] = []
        waiting, seen = ["/".join(names)], set()
        while waiting:
            checkpoint()
            path = waiting.pop()
            system, location = self._locate(path)
            if location in seen:
                raise ProblemError(FIELD, f"A link makes {quoted(path)} repeat another part of the folder.")
            seen.add(location)
            with self._reading(path):
                entries = system.ls(location, detail=True) if system.isdir(location) else []
            for entry in entries:
                # An object store may list a folder's own marker.
                name = entry["name"].removeprefix(location).strip("/")
                if name in _TABLE_LOGS:
                    message = f"{quoted(path)} is a Delta or Hudi table, whose old files would count. Export it first."
                    raise ProblemError(FIELD, message)
                if name and not name.startswith(_HIDDEN) and not name.endswith("_$folder$"):
                    (waiting if self._is_folder(f"{path}/{name}", entry) else files).append(f"{path}/{name}")
            if len(files) + len(seen) > most + 1:
                message = f"The folder has more than {most:,} files and folders (REGFIT_MAX_PARQUET_FILES)."
                raise ProblemError(FIELD, message, "limit_exceeded")
        if not files:
            raise ProblemError(FIELD, "There is no folder with files at this path.", "dataset_not_found")
        return sorted(files)

    @contextmanager
    def open(self, path: str) -> Iterator[tuple[IO[bytes], str]]:
        """The file, and a token that changes whenever it does."""
        system, location = self._locate(path)
        with self._reading(path):
            # Opening a pipe would wait for ever.
            if not system.isfile(location):
                raise FileNotFoundError
            # Arrow's own files save a copy. It buffers each column itself, and would keep missing a store's cache.
            is_local = isinstance(system, LocalFileSystem)
            with pa.OSFile(location) if is_local else system.open(location, "rb", cache_type="none") as file:
                yield file, system.ukey(location)

    def _is_folder(self, path: str, entry: dict[str, Any]) -> bool:
        if not entry.get("islink"):
            return bool(entry["type"] == "directory")
        system, location = self._locate(path)
        return bool(system.isdir(location))

    def _locate(self, path: str) -> tuple[Any, str]:
        system, base = fsspec.url_to_fs(self.url, use_listings_cache=False)
        if not isinstance(system, LocalFileSystem):
            return system, f"{base.rstrip('/')}/{path}"
        location = os.path.realpath(Path(base, path))
        if not Path(location).is_relative_to(os.path.realpath(base)):
            raise ProblemError(FIELD, "The path, or a link in the folder, leads out of the root.")
        return system, location

    @contextmanager
    def _reading(self, path: str) -> Iterator[None]:
        try:
            yield
        except (FileNotFoundError, NotADirectoryError):
            raise ProblemError(FIELD, f"{quoted(path)} is gone, or is not an ordinary file.") from None
        except PermissionError:
            raise ProblemError(FIELD, f"The service is not allowed to read {quoted(path)}.") from None
