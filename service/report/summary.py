"""A result in a few lines, for the report and the terminal alike. It takes the result as JSON."""

from collections.abc import Mapping
from typing import Any

from service.report.text import number

Json = Mapping[str, Any]

_SELECTED = {"min": "the least validation error", "one_se": "the one-standard-error rule"}


def title(result: Json) -> str:
    spec = result["spec"]
    model = "network, " if "network" in spec else f"{spec['kernel']['name']} kernel, " if "kernel" in spec else ""
    return f"{model}{'no penalty' if spec['penalty'] == 'none' else spec['penalty']}, {spec['loss']} loss"


def facts(result: Json) -> list[tuple[str, str]]:
    """Each has a label."""
    lines = _held_out(result.get("held_out")) | _model(result) | {"Solution": _solution(result)}
    return [(label, text) for label, text in lines.items() if text]


def error_name(metric: str) -> str:
    return f"1 − {metric}" if metric in ("auc", "average_precision") else metric


def _held_out(held_out: Json | None) -> dict[str, str]:
    if held_out is None or "error" not in held_out:
        return {"Held-out error": "not measured"}
    error, spread, baseline = held_out["error"], held_out.get("standard_error"), held_out.get("baseline_error")
    margin = "" if spread is None else f" ± {number(spread)}"
    lines = {"Held-out error": f"{number(error)}{margin} ({error_name(held_out['metric'])}, {held_out['method']})"}
    if baseline is not None:
        lines["Baseline error"] = f"{number(baseline)} with an intercept alone{_comparison(error, baseline)}"
    others = (f"{name} {number(value)}" for name, value in held_out["metrics"].items() if name != held_out["metric"])
    return lines | {"Also held out": ", ".join(others)}


def _comparison(error: float, baseline: float) -> str:
    if error >= baseline:
        return "; the model is no better"
    return f"; the model's is {1 - error / baseline:.1%} lower" if error >= 0 else ""


def _model(result: Json) -> dict[str, str]:
    spec, lines = result["spec"], {}
    chosen = f", chosen by {_SELECTED.get(spec['select'], spec['select'])}" if "select" in spec else ""
    if "subset_size" in result:
        lines["Subset size"] = f"{result['subset_size']:,}{chosen}"
    elif "lambda" in result and spec["penalty"] != "none":
        lines["Lambda"] = f"{number(result['lambda'])}{chosen}"
    if "nonzero" in result["diagnostics"] and "feature_names" in result:
        lines["Features used"] = f"{result['diagnostics']['nonzero']:,} of {len(result['feature_names']):,}"
    if "positive_class" in spec:
        lines["Positive class"] = spec["positive_class"]
    if "intercept" in result and spec.get("fit_intercept"):
        lines["Intercept"] = number(result["intercept"])
    for label, name in {"Noise level": "noise_sd", "Rank": "rank"}.items():
        if name in result:
            lines[label] = number(result[name])
    for label, name in {"Change points": "change_points", "Outliers": "outliers"}.items():
        if name in result:
            lines[label] = _counted(result[name])
    return lines


def _counted(positions: list[int]) -> str:
    first = ", ".join(map(str, positions[:10])) + (", …" if len(positions) > 10 else "")
    return f"{len(positions):,}, at {first}" if positions else "none"


def _solution(result: Json) -> str:
    diagnostics = result["diagnostics"]
    parts = ["converged" if diagnostics["converged"] else "not converged"]
    if "best_epoch" in result:
        parts.append(f"from epoch {result['best_epoch']:,}")
    if "optimal" in diagnostics:
        parts.append("proven best" if diagnostics["optimal"] else "not proven best")
    if "duality_gap" in diagnostics:
        parts.append(f"duality gap {diagnostics['duality_gap']:.2g}")
    return ", ".join([*parts, f"objective {number(diagnostics['objective'])}"])
