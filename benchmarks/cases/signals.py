"""Change points and total variation, on signals and on an image."""

import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from skimage.data import camera

from benchmarks.custom import CustomCase
from benchmarks.peers.libraries import Library
from benchmarks.problem import Arrays
from benchmarks.report import Row, duration, verdict
from benchmarks.timing import median_seconds

LONG = 10_000_000
CUMULATIVE_SUMS_LIMIT = 10
# The time per point at ten million points, over that at a hundred thousand.
GROWTH_LIMIT = 2
NO_VALIDATION = {"validation": {"method": "none"}}


def steps(count: int, segments: int) -> np.ndarray:
    random = np.random.default_rng(0)
    levels = np.cumsum(random.choice([-1, 1], segments) * random.uniform(0.5, 2, segments))
    return levels[np.arange(count) * segments // count] + random.normal(size=count)


def potts_arrays(small: bool) -> dict[str, np.ndarray]:
    count = 2000 if small else 200_000
    return {"y": steps(count, 40), "lambda": np.array(3 * np.log(count) / count), "min_segment": np.array(2)}


def potts_request(arrays: Arrays) -> dict[str, Any]:
    signal = {"min_segment": int(arrays["min_segment"])}
    return {"penalty": "potts", "lambda": float(arrays["lambda"]), "signal": signal, **NO_VALIDATION}


def potts_objective(arrays: Arrays, u: np.ndarray) -> list[float]:
    return [np.mean((arrays["y"] - u) ** 2) + arrays["lambda"] * np.count_nonzero(np.diff(u))]


def image_arrays(small: bool) -> dict[str, np.ndarray]:
    image = camera()[:: 8 if small else 1, :: 8 if small else 1] / 255
    image += np.random.default_rng(0).normal(0, 0.1, image.shape)
    return {"image": image, "y": image.ravel(), "lambda": np.array(0.2 / image.size)}


def image_request(solver: dict[str, float], arrays: Arrays) -> dict[str, Any]:
    options = {"lambda": float(arrays["lambda"]), "signal": {"shape": arrays.shape}, "solver": solver}
    return {"penalty": "total_variation", **options, **NO_VALIDATION}


def image_objective(arrays: Arrays, u: np.ndarray) -> list[float]:
    image = u.reshape(arrays.shape)
    lengths = np.hypot(np.diff(image, axis=0, append=image[-1:]), np.diff(image, axis=1, append=image[:, -1:]))
    return [np.mean((arrays["y"] - u) ** 2) + arrays["lambda"] * lengths.sum()]


def coefficients(_arrays: Arrays, result: dict[str, Any], _server: object) -> Any:
    return result["coefficients"]


def image_case(name: str, threshold: str, solver: dict[str, float]) -> CustomCase:
    peer = Library("scikit-image", "with_skimage.py", lambda _: [threshold])
    return CustomCase(name, image_arrays, partial(image_request, solver), coefficients, image_objective, (peer,), 3)


RUPTURES = Library("ruptures", "with_ruptures.py", requirement="ruptures==1.1.10")
CASES = [
    CustomCase("potts", potts_arrays, potts_request, coefficients, potts_objective, (RUPTURES,), 10),
    # The peer is asked for nearly regfit's default accuracy, and then regfit for the peer's, which is 1e-2.
    image_case("variation-image", "2e-6", {}),
    image_case("variation-image-rough", "2e-4", {"tolerance": 1e-2}),
]


def seconds_of(work: Callable[[], object]) -> float:
    def run() -> float:
        start = time.perf_counter()
        work()
        return time.perf_counter() - start

    return median_seconds(run)


def solver_seconds(penalty: str, y: np.ndarray, strength: float) -> float:
    """In this process, from the array to the solution and its proof."""
    from solvers.penalties.variation import Fused, Jumps
    from solvers.quadratic.minimiser import Effort
    from solvers.signals.chain import Chain
    from solvers.signals.potts import Segmenter
    from solvers.signals.smoother import Signal

    weights, kept = np.full(len(y), 1 / len(y)), np.arange(len(y))

    def solve() -> None:
        signal, effort = Signal(y, weights, kept), Effort(1)
        potts = penalty == "potts"
        smoother = Segmenter(signal, Jumps(1), None, effort) if potts else Chain(signal, Fused(0), None, effort)
        smoother.prove(smoother.solve(np.array([strength])), strength, 0)

    return seconds_of(solve)


def long_variation() -> list[Row]:
    y = steps(LONG, 1000)
    ours, plain = solver_seconds("total_variation", y, 100 / LONG), seconds_of(partial(np.cumsum, y))
    detail = f"{duration(ours)} for {LONG:,} points with the duality gap; a cumulative sum takes {duration(plain)}"
    is_met = ours <= CUMULATIVE_SUMS_LIMIT * plain
    return [Row(("variation-long", f"{ours / plain:.1f}x", f"{CUMULATIVE_SUMS_LIMIT}x", verdict(is_met), detail))]


def long_potts() -> list[Row]:
    short, long = (solver_seconds("potts", steps(count, 1), 3 * np.log(count) / count) for count in (LONG // 100, LONG))
    growth = long / short / 100
    detail = f"growth of the time per point, on pure noise: {duration(short)} for {LONG // 100:,} points, "
    detail += f"{duration(long)} for {LONG:,}"
    return [Row(("potts-long", f"{growth:.2f}x", f"{GROWTH_LIMIT}x", verdict(growth <= GROWTH_LIMIT), detail))]


CHECKS = {"variation-long": long_variation, "potts-long": long_potts}
