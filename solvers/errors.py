"""What the solvers raise and warn about."""

from dataclasses import dataclass


class ProblemError(Exception):
    """The problem cannot be solved as it was posed. `field` names the option or data to change."""

    def __init__(self, field: str, message: str, code: str = "invalid_input") -> None:
        super().__init__(field, message, code)
        self.field = field
        self.message = message
        self.code = code

    def __str__(self) -> str:
        return f"{self.field}: {self.message}"


@dataclass(frozen=True)
class Notice:
    """Something the caller should know about a result that is still valid."""

    code: str
    message: str
