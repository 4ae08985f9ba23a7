"""Getting a worker ready, so that no request waits for a compiler or an import."""

from importlib import import_module
from pkgutil import walk_packages

import orjson

import solvers
from service import fitting
from service.schemas.examples import FIT_EXAMPLES
from service.work import fit
from service.work.context import Context


def warm_up() -> None:
    # A kernel is compiled, or read from the cache, when its module is imported.
    for package in (solvers, fitting):
        for module in walk_packages(package.__path__, f"{package.__name__}."):
            import_module(module.name)
    for example in FIT_EXAMPLES.values():
        fit.run(orjson.dumps(example["value"]), Context())
