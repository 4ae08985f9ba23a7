"""Every module here is one area of the benchmark, and is found by being here.

A module may define `CASES`, a list of `Case` (a linear model) or `CustomCase` (anything else) to time beside peers, and
`CHECKS`, which maps a name to a function that measures regfit alone and returns rows for the second table.
"""

import importlib
import pkgutil

_AREAS = [importlib.import_module(f"{__name__}.{module.name}") for module in pkgutil.iter_modules(__path__)]
CASES = [case for area in _AREAS for case in getattr(area, "CASES", [])]
CHECKS = {name: check for area in _AREAS for name, check in getattr(area, "CHECKS", {}).items()}
