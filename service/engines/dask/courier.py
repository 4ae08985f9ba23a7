"""Carrying files between the service's disk and the Dask worker that has a task."""

import asyncio
from dataclasses import dataclass
from pathlib import Path

from service.engines.dask.booking import Booking
from service.engines.dask.host import Host
from service.engines.dask.messages import Collect, Fetch
from service.engines.tasks import Task
from service.limits import MEBIBYTE
from service.store.folder import RESULT_FILE, is_id

_PIECE_BYTES = 8 * MEBIBYTE


@dataclass(frozen=True)
class Courier:
    """Touches nothing but the task's own files and those of its tenant, whatever the worker asks for."""

    booking: Booking
    task: Task

    async def serve(self, request: Fetch | Collect) -> None:
        answer = await self._send(request) if isinstance(request, Fetch) else await self._collect(request)
        await self.booking.call(Host.answer, self.booking.key, answer)

    async def _send(self, request: Fetch) -> bool:
        path = request.path
        if path in self.task.inputs().values():
            files = [path]
        elif is_id(path.name) and path.parent == self.task.datasets:
            files = [] if request.held else [file for file in path.rglob("*") if file.is_file()]
        elif is_id(path.name) and path.parent == getattr(self.task, "jobs", None):
            files = list(path.glob(RESULT_FILE))
        else:
            return False
        try:
            for file in files:
                await self._send_file(file)
        except FileNotFoundError:
            return False
        return path.exists()

    async def _send_file(self, path: Path) -> None:
        with path.open("rb") as file:
            while True:
                piece = await asyncio.to_thread(file.read, _PIECE_BYTES)
                await self.booking.call(Host.write, self.booking.key, path, piece)
                if len(piece) < _PIECE_BYTES:
                    return

    async def _collect(self, request: Collect) -> bool:
        for path, size in request.sizes.items():
            if path.resolve().parent != getattr(self.task, "folder", None):
                raise PermissionError(path)
            with path.open("wb") as file:
                for offset in range(0, size, _PIECE_BYTES):
                    piece = await self.booking.call(Host.read, self.booking.key, path, offset, _PIECE_BYTES)
                    await asyncio.to_thread(file.write, piece)
        return True
