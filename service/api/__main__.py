"""Prints the OpenAPI document, for `make openapi`."""

import json
from dataclasses import fields
from typing import Any

from service.api.app import create_app
from service.api.parts import Parts

# Routes touch their parts only when they are called.
absent: list[Any] = [None for _ in fields(Parts)]
print(json.dumps(create_app(Parts(*absent)).openapi(), indent=2))
