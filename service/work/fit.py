"""The one function behind every fit, however it was asked for."""

import time
from collections.abc import Callable

from service.fitting.dispatch import family_for
from service.fitting.families.linear import Linear
from service.schemas.fit import FitSpec
from service.schemas.result import FitResult
from service.work.body import parse_body
from service.work.context import Context
from solvers.fit import Fit
from solvers.runtime import supervised


def run(body: bytes, context: Context, witness: Callable[[Linear, Fit, FitResult], None] | None = None) -> bytes:
    """`witness` is shown the finished fit, which holds more than its result does."""
    started = time.monotonic()
    spec = parse_body(body, FitSpec, context.limits)
    # The text may be hundreds of megabytes, and this is the last reference to it.
    del body
    with supervised(context.monitor, spec.solver.time_limit if spec.solver else None):
        family = family_for(spec, context)
        solved = family.solve()
        fields = family.result(solved)
    fields["diagnostics"]["seconds"] = time.monotonic() - started
    result = FitResult.model_validate(fields)
    if witness:
        witness(family, solved, result)
    context.monitor.progress(1.0)
    return result.__pydantic_serializer__.to_json(result, exclude_none=True, by_alias=True)


def check(body: bytes, context: Context) -> list[str]:
    """Finds every fault that shows before solving. Returns the ids of the datasets that the fit needs."""
    spec = parse_body(body, FitSpec, context.limits)
    family_for(spec, context).check()
    return [data.dataset_id for data in (spec.data, spec.test) if data and data.dataset_id]
