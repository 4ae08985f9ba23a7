"""Runs methods on inputs, and ranks them by their distance from the lasso."""

from collections.abc import Iterator
from dataclasses import dataclass

from benchmarks.report import Row, duration
from benchmarks.sweep.callers import Caller, OutOfTimeError, RefusedError
from benchmarks.sweep.inputs import Input
from benchmarks.sweep.requests import Pair, fit_request, lasso_for, new_rows, suits

COLUMNS = ("Input", "Method", "Fit", "Times the lasso", "Predict", "First call", "Outcome")
_PREDICTED_ROWS = 100
# A quicker fit is made twice, to see what the first call cost.
_REPEATED_BELOW = 0.2
_NOTABLE_DELAY = 0.1


@dataclass
class Trial:
    seconds: float = 0.0
    predict_seconds: float = 0.0
    first_call_delay: float = 0.0
    outcome: str = ""
    is_fault: bool = False


def attempt(caller: Caller, pair: Pair, source: Input, one_path: bool) -> Trial:
    request, trial = fit_request(pair, source, one_path), Trial()
    try:
        trial.seconds, result = caller.fit(request)
        if trial.seconds < _REPEATED_BELOW or pair == lasso_for(source):
            again = caller.fit(request)[0]
            trial.first_call_delay, trial.seconds = trial.seconds - again, min(again, trial.seconds)
        if "model" in result:
            rows = new_rows(pair, source, slice(_PREDICTED_ROWS))
            trial.predict_seconds = caller.predict({"model": result["model"], "data": rows})
        if any(warning["code"] == "not_converged" for warning in result["warnings"]):
            trial.outcome, trial.is_fault = "**not converged**", True
    except OutOfTimeError:
        trial.seconds, trial.outcome = caller.time_limit, "stopped at the time limit"
    except RefusedError as error:
        trial.outcome = f"refused: {' '.join(str(error).split())[:80]}"
    except Exception as error:
        trial.outcome, trial.is_fault = f"**failed**: {error!r:.200}", True
    return trial


def ranked_rows(
    caller: Caller, name: str, source: Input, pairs: list[Pair], one_path: bool
) -> Iterator[tuple[float, Row]]:
    """Each row with its rank: faults come first, then the slowest beside the lasso."""
    lasso = attempt(caller, lasso_for(source), source, one_path)
    for pair in (pair for pair in pairs if suits(pair, source)):
        trial = lasso if pair == lasso_for(source) else attempt(caller, pair, source, one_path)
        ratio = trial.seconds / lasso.seconds if lasso.seconds else 0.0
        cells = (
            duration(trial.seconds) if trial.seconds else "",
            f"{ratio:.1f}" if ratio else "",
            duration(trial.predict_seconds) if trial.predict_seconds else "",
            f"+{duration(trial.first_call_delay)}" if trial.first_call_delay > _NOTABLE_DELAY else "",
        )
        row = Row((name, " ".join(pair.words), *cells, trial.outcome), trial.is_fault)
        yield float("inf") if trial.is_fault else ratio, row
