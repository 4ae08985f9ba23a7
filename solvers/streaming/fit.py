"""A whole fit to a stream. The problem holds stand-in rows, whose features are those of the stream less `origin`."""

from dataclasses import replace
from typing import cast

from solvers.fit import Fit, Plan, fit, score_test
from solvers.losses.base import SmoothLoss
from solvers.problem import Problem
from solvers.selection.metrics import Metric
from solvers.streaming.passes import NO_ETA, NO_ROWS, ByPasses, constant_model
from solvers.streaming.summary import Streamed, total_of


def fit_stream(problem: Problem, plan: Plan, data: Streamed) -> Fit:
    """The result holds nothing for each row."""
    if cast(SmoothLoss, problem.loss).quadratic:
        found = fit(problem, replace(plan, test=None))
        baseline, held_out = constant_model(total_of(data.summaries).mean[-1]), found.held_out
        if held_out:
            # The absolute error is more than the moments can tell.
            metrics = {name: value for name, value in held_out.metrics.items() if name != "mae"}
            held_out = replace(held_out, metrics=metrics, rows=NO_ROWS, eta=NO_ETA)
        found = replace(found, held_out=held_out, solution=replace(found.solution, eta=NO_ETA))
    else:
        found, baseline = ByPasses(problem, plan, data).fit()
    model, baseline = (each.moved_back(data.origin, data.level) for each in (found.model, baseline))
    metric = Metric(plan.metric, problem.loss, plan.classifies)
    return replace(
        found,
        model=model,
        path=[stretch.moved_back(data.origin, data.level) for stretch in found.path],
        held_out=score_test(plan.test, metric, model, baseline) if plan.test else found.held_out,
    )
