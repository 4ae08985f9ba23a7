"""Shared memory between the pool and its workers, for what is read too often to be a message."""

import mmap
import os
import tempfile
from typing import Self

_COLUMNS = 5
_NUMBER_BYTES = 8


class Board:
    """Each column has one number per worker, and each number one writer at a time, so it needs no lock."""

    def __init__(self, descriptor: int) -> None:
        self.descriptor = descriptor
        numbers = memoryview(mmap.mmap(descriptor, 0)).cast("d")
        # 1 once the worker has begun its task.
        self.begun = numbers[0::_COLUMNS]
        # 1 when the task must stop.
        self.stop = numbers[1::_COLUMNS]
        self.progress = numbers[2::_COLUMNS]
        # The cores that the task holds; 0 for an idle worker.
        self.cores = numbers[3::_COLUMNS]
        # The bytes that the task may hold.
        self.memory = numbers[4::_COLUMNS]

    @classmethod
    def create(cls, workers: int) -> Self:
        with tempfile.TemporaryFile(buffering=0) as file:
            file.write(bytes(workers * _COLUMNS * _NUMBER_BYTES))
            return cls(os.dup(file.fileno()))

    def clear(self, seat: int) -> None:
        self.begun[seat] = self.stop[seat] = self.progress[seat] = self.cores[seat] = self.memory[seat] = 0.0

    def claim_cores(self, seat: int, quota: int) -> int:
        """An even share, so that simultaneous claims fit in the quota, less what others have yet to give back."""
        others = [cores for other, cores in enumerate(self.cores) if cores and other != seat]
        claimed = max(1, min(quota // (len(others) + 1), quota - int(sum(others))))
        self.cores[seat] = float(claimed)
        return claimed
