"""The line between a running computation and whoever started it."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")
LocalMap = Callable[[Callable[[Any], Any], Sequence[Any]], Iterable[Any]]


class Monitor:
    """Lets the work run to its end on one core. Hosts override what they need; any thread may call."""

    def checkpoint(self) -> None:
        """Called between blocks of work, so it must be cheap. Raise to stop the computation."""

    def progress(self, fraction: float) -> None:
        """Receives the share of the work that is done, from 0 to 1."""

    def cores(self) -> int:
        """How many cores the next stage may use."""
        return 1

    def spread(
        self,
        function: Callable[[Item], Outcome],
        items: Sequence[Item],
        local_map: LocalMap = map,
        arrived: Callable[[], None] = lambda: None,
    ) -> list[Outcome]:
        """Maps `function` over `items`, in order. A host with idle workers elsewhere may give them some items.

        So the function, the items and the outcomes should pickle, and running an item twice must do no harm.
        `local_map` is called once, for the work done here. `arrived` is called for each outcome made elsewhere.
        """
        return list(local_map(function, items))
