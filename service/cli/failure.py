"""How a command ends when it does not succeed."""

import errno
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from enum import IntEnum
from typing import Any, Self

import typer

from service.report.text import printable


class Code(IntEnum):
    FAILED = 1
    BAD_INPUT = 2
    NOT_CONVERGED = 3
    UNAVAILABLE = 4
    INTERRUPTED = 130


_CODE_OF_STATUS = dict.fromkeys([404, 409, 413, 422], Code.BAD_INPUT) | dict.fromkeys(
    [401, 403, 408, 429, 503, 507], Code.UNAVAILABLE
)


class CommandError(Exception):
    def __init__(self, code: Code, *lines: str) -> None:
        super().__init__(*lines)
        self.code, self.lines = code, lines

    @classmethod
    def of(cls, problem: Mapping[str, Any]) -> Self:
        """From a problem document."""
        lines = [f"{error['field']}: {error['message']}" for error in problem.get("errors", [])] or [problem["detail"]]
        if problem["code"] == "unauthorized":
            lines = ["The service needs a valid key. Put it in REGFIT_API_KEY."]
        return cls(_CODE_OF_STATUS.get(problem["status"], Code.FAILED), *lines)


def tell(*lines: str) -> None:
    for line in lines:
        typer.echo(printable(line), err=True)


@contextmanager
def exiting() -> Iterator[None]:
    try:
        yield
    except CommandError as error:
        tell(*error.lines)
        raise typer.Exit(error.code) from None
    except KeyboardInterrupt:
        raise typer.Exit(Code.INTERRUPTED) from None
    except OSError as error:
        # Typer ends quietly when a reader such as `head` has had enough.
        if error.errno == errno.EPIPE:
            raise
        tell(str(error))
        raise typer.Exit(Code.FAILED) from None
