"""The line between a running computation and whoever started it."""


class Monitor:
    """Lets the work run to its end on one core. Hosts override what they need; any thread may call."""

    def checkpoint(self) -> None:
        """Called between blocks of work, so it must be cheap. Raise to stop the computation."""

    def progress(self, fraction: float) -> None:
        """Receives the share of the work that is done, from 0 to 1."""

    def cores(self) -> int:
        """How many cores the next stage may use."""
        return 1
