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
from collections.abc import AsyncIterator, Callable, Iterable, Iterator
from contextlib import ExitStack, asynccontextmanager, contextmanager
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
    """Entering it takes locks that end with the process, however that ends."""

    def __init__(self, root: Path, shared: bool = False) -> None:
        """Replicas have it `shared`, and keep their database elsewhere."""
        self.root = root.resolve()
        self.database = self.root / "regfit.sqlite3"
        self._shared = shared
        self._scratch = self.root / "scratch" / uuid.uuid4().hex

    def __enter__(self) -> Self:
        make_folder_durably(self.root)
        # With a new database, every stored file would be taken for the remains of a crash.
        if not self._shared and self.has_stored_files and not self.database.exists():
            message = f"{self.database} is missing. Restore it, set REGFIT_DATABASE_URL, or use another --data-dir."
            raise StartupError(message)
        with ExitStack() as stack:
            if not stack.enter_context(_locked(self.root / "lock", fcntl.LOCK_SH if self._shared else fcntl.LOCK_EX)):
                raise StartupError(f"Another regfit is using {self.root}. Give this one its own --data-dir.")
            make_folder_durably(self.root / "replicas")
            with self.starting_alone():
                self._clear_up_after_ended_servers()
                stack.enter_context(_locked(self.root / "replicas" / self._scratch.name, fcntl.LOCK_EX))
                make_folder_durably(self._scratch)
            if not self._shared:
                self.database.touch(mode=0o600)
            self._locks = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._locks.close()

    @property
    def has_stored_files(self) -> bool:
        return (self.root / "tenants").exists()

    @contextmanager
    def starting_alone(self) -> Iterator[None]:
        """Waits for other replicas that are starting."""
        with (self.root / "starting").open("a") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            yield

    def _clear_up_after_ended_servers(self) -> None:
        for replica in (self.root / "replicas").iterdir():
            with _locked(replica, fcntl.LOCK_EX) as ended:
                if ended:
                    shutil.rmtree(self._scratch.with_name(replica.name), ignore_errors=True)
                    replica.unlink()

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
            # Whatever is there has no row.
            shutil.rmtree(place, ignore_errors=True)
            staged.rename(place)
            flush(place.parent)
            commit()
        except Exception as error:
            # A commit whose connection was lost may have gone through. If not, a later start removes the files.
            if not getattr(error, "connection_invalidated", False):
                shutil.rmtree(place, ignore_errors=True)
            raise

    def remove_all_but(self, kind: str, kept: Iterable[Path]) -> None:
        """Clears the `datasets` or `jobs` folders that a crash left with no row in the database."""
        for folder in set(self.root.glob(f"tenants/*/{kind}/*")).difference(kept):
            shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def _locked(path: Path, kind: int) -> Iterator[bool]:
    """Whether the lock was free."""
    with path.open("a+") as file:
        try:
            fcntl.flock(file, kind | fcntl.LOCK_NB)
            taken = True
        except BlockingIOError:
            taken = False
        yield taken


@cache
def _tenant_folder(root: Path, tenant: str, kind: str) -> Path:
    # A digest, because a tenant's name may be any text.
    return root / "tenants" / hashlib.sha256(tenant.encode()).hexdigest()[:ID_LENGTH] / kind
