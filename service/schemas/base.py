"""The base classes that keep every schema friendly to generated clients."""

from typing import Any

from pydantic import BaseModel, ConfigDict, model_validator


class Reply(BaseModel):
    """Attribute docstrings become the descriptions in openapi.json."""

    model_config = ConfigDict(use_attribute_docstrings=True, validate_by_name=True, serialize_by_alias=True)


class Request(BaseModel):
    """Refuses unknown fields, NaN and infinity."""

    model_config = ConfigDict(
        use_attribute_docstrings=True, serialize_by_alias=True, extra="forbid", allow_inf_nan=False
    )

    @model_validator(mode="before")
    @classmethod
    def _drop_absent(cls, fields: Any) -> Any:
        """Generated clients send null or [] for what their caller left unset."""
        if not isinstance(fields, dict):
            return fields
        return {
            name: value
            for name, value in fields.items()
            if not (value is None or (isinstance(value, list) and not value))
        }


class Notice(Reply):
    """Something to know about a reply that is still valid."""

    code: str
    """A stable name for the kind of warning."""
    message: str
    """What happened, and what to do about it."""
