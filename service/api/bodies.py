"""Receiving request bodies within the limits on size, time and disk. Nothing here parses them."""

import asyncio
import hashlib
import shutil
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path

from starlette.requests import ClientDisconnect, Request

from service.engines.tasks import Body
from service.errors import ServiceError, disk_full, refusal
from service.limits import MEBIBYTE
from service.metrics import Metrics
from service.settings import Settings
from service.store.folder import DataFolder

# A smaller body stays in memory; a larger one goes to disk in pieces of about this size.
_PIECE_BYTES = MEBIBYTE


class Received:
    """A body, in memory unless it is saved."""

    def __init__(self, folder: DataFolder, hashed: bool) -> None:
        self.size = 0
        self.unsaved_bytes = 0
        self._folder = folder
        self._hash = hashlib.sha256() if hashed else None
        self._unsaved: list[bytes] = []
        self._path: Path | None = None
        self._writing: asyncio.Future[None] | None = None

    @property
    def body(self) -> Body:
        return self._path or b"".join(self._unsaved)

    @property
    def path(self) -> Path:
        assert self._path is not None
        return self._path

    @property
    def digest(self) -> str:
        assert self._hash is not None
        return self._hash.hexdigest()

    def append(self, chunk: bytes) -> None:
        self._unsaved.append(chunk)
        self.size += len(chunk)
        self.unsaved_bytes += len(chunk)

    async def begin_saving(self) -> None:
        """Writes what has arrived in the background, while the next piece arrives."""
        await self._written()
        self._path = self._path or self._folder.new_scratch_path()
        self._writing = asyncio.get_running_loop().run_in_executor(None, self._write, self._path, self._unsaved)
        self._unsaved, self.unsaved_bytes = [], 0

    async def finish_saving(self) -> None:
        await self.begin_saving()
        await self._written()

    async def discard(self) -> None:
        if self._path is not None:
            with suppress(OSError):
                await self._written()
            await asyncio.to_thread(self._path.unlink, missing_ok=True)

    async def _written(self) -> None:
        if self._writing is not None:
            await asyncio.shield(self._writing)

    def _write(self, path: Path, chunks: list[bytes]) -> None:
        # Joined, so that this thread takes the GIL back a few times per piece and not per chunk.
        piece = b"".join(chunks)
        with path.open("ab") as file:
            file.write(piece)
        if self._hash is not None:
            self._hash.update(piece)


class Spool:
    """All the bodies that are being received or worked on share one budget."""

    def __init__(self, folder: DataFolder, settings: Settings, metrics: Metrics) -> None:
        self._folder = folder
        self._settings = settings
        self._reserved = 0
        metrics.reserved_disk.set_function(lambda: self._reserved)

    @asynccontextmanager
    async def receive(self, request: Request, limit: str, *, to_keep: bool = False) -> AsyncIterator[Received]:
        """`limit` names the setting that bounds its size. A body to keep always has a path and a digest."""
        declared = int(request.headers.get("content-length", 0))
        self._check_size(declared, limit)
        self._check_budget(declared)
        if to_keep or declared >= _PIECE_BYTES:
            self._check_free_space(declared)
        received = Received(self._folder, hashed=to_keep)
        try:
            more = True
            while more:
                chunk, more = await self._next_chunk(request)
                self._check_size(received.size + len(chunk), limit)
                # Counted as it arrives, so that merely announcing a size holds nothing.
                self._check_budget(len(chunk))
                self._reserved += len(chunk)
                received.append(chunk)
                if received.unsaved_bytes >= _PIECE_BYTES:
                    self._check_free_space(received.unsaved_bytes)
                    await received.begin_saving()
            if to_keep or received.size >= _PIECE_BYTES:
                await received.finish_saving()
            yield received
        finally:
            self._reserved -= received.size
            await received.discard()

    async def _next_chunk(self, request: Request) -> tuple[bytes, bool]:
        try:
            async with asyncio.timeout(self._settings.stall_seconds):
                message = await request.receive()
        except TimeoutError:
            raise ServiceError("transfer_stalled", "The body stopped arriving (REGFIT_STALL_SECONDS).") from None
        if message["type"] == "http.disconnect":
            raise ClientDisconnect
        return message["body"], message["more_body"]

    def _check_size(self, size: int, limit: str) -> None:
        for setting in (limit, "disk_budget_bytes"):
            if size > (most := getattr(self._settings, setting)):
                raise refusal(
                    "body_too_large", "body", f"It is over {most:,} bytes, which is REGFIT_{setting.upper()}."
                )

    def _check_budget(self, size: int) -> None:
        if self._reserved + size > self._settings.disk_budget_bytes:
            raise ServiceError("busy", "Other transfers hold the space this one needs (REGFIT_DISK_BUDGET_BYTES).")

    def _check_free_space(self, size: int) -> None:
        """Some is kept back so that the database can still record results and deletions."""
        if shutil.disk_usage(self._folder.root).free - size < self._settings.min_free_disk_bytes:
            raise disk_full()
