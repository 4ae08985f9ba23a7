"""Refusing a fit that is too large, before it starts: a tiny request can ask for a great deal."""

from service.datasets.budget import reserve_memory
from service.work.context import Context
from solvers.errors import ProblemError
from solvers.methods.base import Route, Task
from solvers.selection.folds import Folds

# A number and its comma, or a short name.
_BYTES_PER_ENTRY = 24


def check_limit(field: str, amount: int, noun: str, limit_name: str, context: Context) -> None:
    limit = getattr(context.limits, limit_name)
    if amount > limit:
        message = f"This asks for {amount:,} {noun}, above the limit of {limit:,} (REGFIT_{limit_name.upper()})."
        raise ProblemError(field, message, "limit_exceeded")


def check_cost(task: Task, route: Route, folds: Folds, return_path: bool, context: Context) -> None:
    refitted = 0 if route.closed_form_leave_one_out and not folds.nested else folds.count
    check_limit("validation", refitted, "folds", "max_folds", context)
    path_count = 1 + refitted + folds.inner_count()
    check_limit(
        "validation",
        path_count * task.path_length * route.fits_per_model,
        "fits (lambdas times folds)",
        "max_fits",
        context,
    )

    model = task.outputs * route.support
    entries = (task.outputs + 1) * task.features + return_path * task.path_length * model
    reply = _BYTES_PER_ENTRY * entries
    check_limit("return_path" if return_path else "data", reply, "bytes of reply", "max_reply_bytes", context)

    predictors = task.rows * (task.outputs if task.task_rows is None else 1)
    # The data, a copy that is shifted or held by feature, and the reply as objects and as text.
    fixed = (24 if task.sparse else 16) * task.stored + 4 * reply + 8 * 16 * predictors
    kept = 8 * task.path_length * (model + min(refitted * model, predictors))
    kept += task.path_length * (refitted * route.support + 16 * path_count)
    running = min(path_count, context.monitor.cores()) * route.memory
    reserve_memory(fixed + kept + running, "This fit", "data", context)
