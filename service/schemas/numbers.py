"""Kinds of number that requests hold."""

from typing import Annotated

from pydantic import Field

# Products of a few such numbers still fit in a double.
Magnitude = Annotated[float, Field(ge=0, le=1e150)]
Share = Annotated[float, Field(ge=0, le=1)]
OpenShare = Annotated[float, Field(gt=0, lt=1)]
Count = Annotated[int, Field(ge=1, lt=2**31)]
Position = Annotated[int, Field(ge=0, lt=2**31)]
Identifier = Annotated[int, Field(gt=-(2**53), lt=2**53, json_schema_extra={"format": "int64"})]
