"""The layout of the data folder.

regfit.sqlite3                             or, with PostgreSQL, folder-id
replicas/<id>                              locked while that server runs
scratch/<id>/                              removed by the first start after that server's end
tenants/<tenant's digest>/datasets/<id>/
tenants/<tenant's digest>/jobs/<id>/       spec.json, result.json, figures.json
"""

import asyncio
import fcntl
import hashlib
import re
import shutil
import uuid
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import asynccontextmanager
from functools import cache
from pathlib import Path
from typing import Self

from service.errors import StartupError
from service.store.files import flush, make_folder_durably

SPEC_FILE = "spec.json"
RESULT_FILE = "result.json"
FIGURES_FILE = "figures.json"
ID_LENGTH = 32


def is_id(text: str) -> bool:
    return re.fullmatch(f"[0-9a-f]{{{ID_LENGTH}}}", text) is not None


class DataFolder:
    """Entering it takes a lock that ends with the process, however that ends."""

    def __init__(self, root: Path) -> None:
        self.root = root.resolve()
        self.database = self.root / "regfit.sqlite3"
        self._scratch = self.root / "scratch"

    def __enter__(self) -> Self:
        make_folder_durably(self.root)
        # With a new database, every stored file would be taken for the remains of a crash.
        if (self.root / "tenants").exists() and not self.database.exists():
            raise StartupError(f"{self.database} is missing. Restore it, or use another --data-dir.")
        self._lock = (self.root / "lock").open("w")
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            self._lock.close()
            raise StartupError(f"Another regfit is using {self.root}. Give this one its own --data-dir.") from None
        shutil.rmtree(self._scratch, ignore_errors=True)
        make_folder_durably(self._scratch)
        self.database.touch(mode=0o600)
        return self

    def __exit__(self, *_: object) -> None:
        self._lock.close()

    def datasets(self, tenant: str) -> Path:
        return _tenant_folder(self.root, tenant, "datasets")

    def jobs(self, tenant: str) -> Path:
        return _tenant_folder(self.root, tenant, "jobs")

    def new_scratch_path(self) -> Path:
        return self._scratch / uuid.uuid4().hex

    @asynccontextmanager
    async def staging(self) -> AsyncIterator[Path]:
        """An empty folder, which is removed afterwards unless it was moved into place."""
        folder = self.new_scratch_path()
        folder.mkdir()
        try:
            yield folder
        finally:
            await asyncio.to_thread(shutil.rmtree, folder, ignore_errors=True)

    def commit_with_files(self, commit: Callable[[], None], staged: Path, place: Path) -> None:
        """Moves a staged folder into place and commits its row, or leaves neither."""
        try:
            make_folder_durably(place.parent)
            staged.rename(place)
            flush(place.parent)
            commit()
        except Exception:
            shutil.rmtree(place, ignore_errors=True)
            raise

    def remove_all_but(self, kind: str, kept: Iterable[Path]) -> None:
        """Clears the `datasets` or `jobs` folders that a crash left with no row in the database."""
        for folder in set(self.root.glob(f"tenants/*/{kind}/*")).difference(kept):
            shutil.rmtree(folder, ignore_errors=True)


@cache
def _tenant_folder(root: Path, tenant: str, kind: str) -> Path:
    # A digest, because a tenant's name may be any text.
    return root / "tenants" / hashlib.sha256(tenant.encode()).hexdigest()[:ID_LENGTH] / kind
