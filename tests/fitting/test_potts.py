"""Change points: exact for a signal, a local search with a design."""

from itertools import combinations, pairwise

import numpy as np
import pytest

from tests.fitting.calls import NO_VALIDATION, fit, solve
from tests.fitting.samples import sample
from tests.fitting.smoothness import blur, steps


def plain_programme(y, weights, strength, shortest):
    """The least objective, trying every start for every end."""
    total, first, second = (np.append(0, np.cumsum(weights * y**power)) / weights.sum() for power in range(3))
    best = np.append(-strength, np.full(len(y), np.inf))
    for end in range(shortest, len(y) + 1):
        starts = slice(end - shortest + 1)
        explained = (first[end] - first[starts]) ** 2 / np.maximum(total[end] - total[starts], 1e-300)
        best[end] = np.min(best[starts] + second[end] - second[starts] - explained) + strength
    return best[-1]


@pytest.mark.parametrize("kind", ["steps", "ties", "walk", "ramp"])
def test_matches_plain_dynamic_programming(kind):
    random = np.random.default_rng(0)
    for seed in range(60):
        count = int(random.integers(5, 400 if kind == "ramp" else 80))
        data = steps(count, seed=seed, noise=1, weights=[None, "uneven", "gaps"][seed % 3 if count > 12 else 0])[1]
        y = {"steps": data["y"], "ties": data["y"].round(), "walk": data["y"].cumsum(), "ramp": np.arange(count)}[kind]
        weights, shortest = data.get("weights", np.ones(count)), int(random.integers(1, min(count, 9) + 1))
        strength = y.var() * 10 ** random.uniform(-4, 0)
        result = solve(data | {"y": y}, penalty="potts", lambda_=strength, signal={"min_segment": shortest})
        cleaned, changes = np.array(result["coefficients"]), result["change_points"]
        value = np.average((y - cleaned) ** 2, weights=weights) + strength * len(changes)
        assert value == pytest.approx(plain_programme(y, weights, strength, shortest), rel=1e-8)
        assert result["diagnostics"]["objective"] == pytest.approx(value)
        assert result["diagnostics"]["optimal"]
        assert changes == list(np.flatnonzero(np.diff(cleaned)) + 1)
        assert np.diff([0, *changes, count]).min() >= shortest


def test_a_small_step_is_found_beside_a_huge_one():
    y = np.repeat([0, 1e9, 1e9 + 2], 100) + np.random.default_rng(0).normal(0, 0.2, 300)
    assert fit({"y": y}, penalty="potts")["change_points"] == [100, 200]


@pytest.mark.parametrize("count", [20, 100, 2000])
def test_pure_noise_has_no_change_point(count):
    signals = (np.random.default_rng(seed).normal(5, 3, count) for seed in range(100))
    assert sum(not fit({"y": y}, penalty="potts", validation=NO_VALIDATION)["change_points"] for y in signals) >= 95


def test_rare_counts_are_noise_and_clean_steps_are_not():
    counts = np.random.default_rng(0).poisson(0.2, 2000)
    assert fit({"y": counts}, penalty="potts")["noise_sd"] == pytest.approx(0.2**0.5, rel=0.1)
    assert fit({"y": np.repeat([0, 50, 51, 0], 6)}, penalty="potts")["change_points"] == [6, 12, 18]


def test_a_step_of_two_deviations_is_found():
    signals = (np.random.default_rng(seed).normal(np.repeat([0, 2], 50)) for seed in range(100))
    found = [fit({"y": y}, penalty="potts", validation=NO_VALIDATION)["change_points"] for y in signals]
    assert sum(len(changes) == 1 and abs(changes[0] - 50) <= 5 for changes in found) >= 90


def test_a_longer_path_chooses_the_same_model():
    data = steps(200)[1]
    assert fit(data, penalty="potts", path_length=25)["change_points"] == fit(data, penalty="potts")["change_points"]


def design_objective(data, changes, strength):
    x, roots = data["x"], np.sqrt(data["weights"] / data["weights"].sum())
    segments = [x[:, start:end].sum(axis=1) for start, end in pairwise([0, *changes, x.shape[1]])]
    columns, target = np.column_stack([np.ones(len(x)), *segments]) * roots[:, None], data["y"] * roots
    return np.sum((target - columns @ np.linalg.lstsq(columns, target)[0]) ** 2) + strength * len(changes)


@pytest.mark.parametrize("shortest", [1, 2])
@pytest.mark.parametrize("seed", range(5))
def test_no_single_move_improves_a_fit_with_a_design(seed, shortest):
    data, strength = sample(40, 9, seed=seed, weights=True), 0.05
    result = solve(data, penalty="potts", lambda_=strength, signal={"min_segment": shortest})
    changes, value = result["change_points"], result["diagnostics"]["objective"]
    assert result["diagnostics"]["optimal"] is False
    assert changes == list(np.flatnonzero(np.diff(result["coefficients"])) + 1)
    assert value == pytest.approx(design_objective(data, changes, strength))
    assert np.diff([0, *changes, 9]).min() >= shortest
    for other in (set(each) for size in range(9) for each in combinations(range(1, 9), size)):
        near = max(len(other - set(changes)), len(set(changes) - other)) <= 1
        if near and np.diff([0, *sorted(other), 9]).min() >= shortest:
            assert value <= design_objective(data, sorted(other), strength) + 1e-9


def test_finds_the_steps_behind_a_blur():
    truth, x = steps(100)[0], blur(100, 3)
    y = x @ truth + np.random.default_rng(0).normal(0, 0.02, 100)
    result = fit({"x": x, "y": y}, penalty="potts", fit_intercept=False, select="one_se")
    assert result["change_points"] == [20, 40, 60, 80]
