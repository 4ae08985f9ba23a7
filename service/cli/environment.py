"""The REGFIT_* settings, with any fault in them as a plain message."""

from typing import Any

from pydantic import ValidationError

from service.cli.failure import Code, CommandError
from service.settings import Settings


def read_settings(**flags: Any) -> Settings:
    try:
        return Settings(**{name: value for name, value in flags.items() if value is not None})
    except ValidationError as invalid:
        lines = (f"REGFIT_{str(error['loc'][0]).upper()}: {error['msg']}" for error in invalid.errors())
        raise CommandError(Code.BAD_INPUT, *lines) from None
