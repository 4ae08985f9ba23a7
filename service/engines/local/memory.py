"""One memory budget for all the tasks that are running."""

from service.engines.local.board import Board


class MemoryBudget:
    """Grants each request as soon as it fits, oldest first."""

    def __init__(self, board: Board, total_bytes: int) -> None:
        self._granted = board.memory
        self._total_bytes = total_bytes
        self._wanted: dict[int, int] = {}

    @property
    def reserved(self) -> float:
        return sum(self._granted)

    def request(self, seat: int, total_bytes: int) -> None:
        self._wanted[seat] = max(total_bytes, self._wanted.get(seat, 0))
        self._grant()

    def release(self, seat: int) -> None:
        self._granted[seat] = 0.0
        self._wanted.pop(seat, None)
        self._grant()

    def _grant(self) -> None:
        for seat, wanted in list(self._wanted.items()):
            if self.reserved - self._granted[seat] + wanted <= self._total_bytes:
                self._granted[seat] = max(float(self._wanted.pop(seat)), self._granted[seat])
