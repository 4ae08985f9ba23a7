"""The main loop of a worker process: `python -m service.engines.local.child PERFORMER SOCKET BOARD`.

PERFORMER names a module with `warm_up()` and `perform(task, context)`.
"""

import gc
import importlib
import os
import pickle
import signal
import socket
import sys
import threading
import time
from typing import Any

from service.engines.failures import UNCOUNTED_BYTES, Stopped, over_budget
from service.engines.local.board import Board
from service.engines.local.messages import LENGTH, MemoryRequest, Setup, frame
from service.errors import ServiceError, explain
from service.work.context import Context
from solvers.monitor import Monitor

_MEMORY_POLL_SECONDS = 0.001


class _Channel:
    def __init__(self, descriptor: int) -> None:
        self._socket = socket.socket(fileno=descriptor)
        self._reader = self._socket.makefile("rb")
        self._sending = threading.Lock()

    def receive(self) -> Any:
        header = self._reader.read(LENGTH.size)
        if not header:
            os._exit(0)
        return pickle.loads(self._reader.read(*LENGTH.unpack(header)))

    def send(self, message: object) -> None:
        with self._sending:
            self._socket.sendall(frame(message))


class _BoardMonitor(Monitor):
    def __init__(self, board: Board, setup: Setup, channel: _Channel) -> None:
        self._board = board
        self._setup = setup
        self._seat = setup.seat
        self._channel = channel

    def checkpoint(self) -> None:
        if self._board.stop[self._seat]:
            raise Stopped

    def progress(self, fraction: float) -> None:
        self._board.progress[self._seat] = float(fraction)

    def cores(self) -> int:
        return self._board.claim_cores(self._seat, self._setup.cores)

    def wait_for_memory(self, total_bytes: int) -> None:
        if total_bytes <= max(UNCOUNTED_BYTES, self._board.memory[self._seat]):
            return
        if total_bytes > self._setup.memory_budget:
            raise over_budget(total_bytes, "REGFIT_MEMORY_BUDGET_BYTES", self._setup.memory_budget)
        self._channel.send(MemoryRequest(total_bytes))
        # The wait is short because it holds a worker, and because two tasks may each be waiting for the other.
        deadline = time.monotonic() + self._setup.memory_wait_seconds
        while self._board.memory[self._seat] < total_bytes:
            self.checkpoint()
            if time.monotonic() > deadline:
                raise ServiceError("busy", "Other calls hold the memory this one needs (REGFIT_MEMORY_BUDGET_BYTES).")
            time.sleep(_MEMORY_POLL_SECONDS)


def _exit_with_parent() -> None:
    """The parent never writes to standard input, so this read ends when the parent does, however it dies."""
    os.read(sys.stdin.fileno(), 1)
    os._exit(0)


def main(performer_name: str, socket_descriptor: str, board_descriptor: str) -> None:
    # Terminals and service managers signal the whole group; the parent decides when its workers end.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    performer = importlib.import_module(performer_name)
    channel, board = _Channel(int(socket_descriptor)), Board(int(board_descriptor))
    setup: Setup = channel.receive()
    monitor = _BoardMonitor(board, setup, channel)
    performer.warm_up()
    # Spares each later collection a walk over everything that was imported.
    gc.freeze()
    channel.send(b"")

    def answer() -> bytes | ServiceError:
        task = channel.receive()
        board.begun[setup.seat] = 1.0
        try:
            context = Context(setup.limits, monitor, task.datasets, monitor.wait_for_memory)
            reply: bytes = performer.perform(task, context)
        # Includes Stopped, and the panics of libraries written in Rust.
        except BaseException as error:
            return explain(error)
        return reply

    while True:
        channel.send(answer())


if __name__ == "__main__":
    main(*sys.argv[1:])
