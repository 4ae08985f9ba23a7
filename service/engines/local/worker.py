"""The pool's handle on one worker process."""

import asyncio
import os
import pickle
import socket
import subprocess
import sys
from collections.abc import Callable
from typing import Self

from service.engines.local.board import Board
from service.engines.local.messages import LENGTH, MemoryRequest, frame
from service.errors import ServiceError
from service.limits import MEBIBYTE
from service.machine import ONE_THREAD

# glibc would hand each freed array back to the kernel, and the next call would fault its pages in again.
_KEEP_FREED_MEMORY = {"MALLOC_MMAP_THRESHOLD_": str(32 * MEBIBYTE), "MALLOC_TRIM_THRESHOLD_": str(128 * MEBIBYTE)}

# None means that the process died.
Answer = bytes | ServiceError | None


class Worker(asyncio.Protocol):
    _transport: asyncio.WriteTransport

    def __init__(self, seat: int, process: subprocess.Popen[bytes], on_memory: Callable[[int, int], None]) -> None:
        self.seat = seat
        self.pid = process.pid
        self.alive = True
        self._process = process
        self._on_memory = on_memory
        self._received = bytearray()
        self._answer: asyncio.Future[Answer] | None = None
        self._gone = asyncio.Event()

    @classmethod
    async def spawn(cls, seat: int, performer: str, board: Board, on_memory: Callable[[int, int], None]) -> Self:
        ours, theirs = socket.socketpair()
        descriptors = (theirs.fileno(), board.descriptor)
        inherited = {name: value for name, value in os.environ.items() if not name.upper().startswith("REGFIT_")}
        with theirs:
            process = subprocess.Popen(
                # -P keeps the working directory from shadowing the installed packages.
                [sys.executable, "-P", "-m", "service.engines.local.child", performer, *map(str, descriptors)],
                stdin=subprocess.PIPE,
                pass_fds=descriptors,
                env=_KEEP_FREED_MEMORY | inherited | ONE_THREAD,
            )
        worker = cls(seat, process, on_memory)
        worker._transport, _ = await asyncio.get_running_loop().create_unix_connection(lambda: worker, sock=ours)
        return worker

    def ask(self, message: object) -> asyncio.Future[Answer]:
        self._answer = asyncio.get_running_loop().create_future()
        if self._transport.is_closing():
            self.alive = False
            self._settle(None)
        else:
            self._transport.write(frame(message))
        return self._answer

    def kill(self) -> None:
        self.alive = False
        self._process.kill()

    async def wait(self) -> None:
        await self._gone.wait()

    async def close(self) -> int:
        """Ends the process if it has not ended, and returns its exit status."""
        self.kill()
        self._transport.abort()
        await asyncio.to_thread(self._process.communicate)
        return self._process.returncode

    def data_received(self, data: bytes) -> None:
        self._received += data
        while len(self._received) >= LENGTH.size:
            end = LENGTH.size + LENGTH.unpack_from(self._received)[0]
            if len(self._received) < end:
                return
            message = pickle.loads(memoryview(self._received)[LENGTH.size : end])
            del self._received[:end]
            if isinstance(message, MemoryRequest):
                self._on_memory(self.seat, message.total_bytes)
            else:
                self._settle(message)

    def connection_lost(self, exc: Exception | None) -> None:
        self.alive = False
        self._settle(None)
        self._gone.set()

    def _settle(self, answer: Answer) -> None:
        if self._answer is not None and not self._answer.done():
            self._answer.set_result(answer)
