"""Draws the pictures of docs/kernels.md and docs/tikhonov.md, from real fits. Run it with matplotlib installed."""

from typing import Any

import numpy as np
import orjson
from draw_signals import fit, panels, save
from matplotlib import pyplot as plt

import service.work.predict
from service.work.context import Context

RANDOM = np.random.default_rng(0)
PLACES = np.linspace(0, 1, 100)
TRUTH = 1 + np.exp(-(((PLACES - 0.3) / 0.05) ** 2)) + 0.6 * np.exp(-(((PLACES - 0.65) / 0.1) ** 2))
BLUR = np.exp(-(((PLACES[:, None] - PLACES) / 0.08) ** 2))
BLUR /= BLUR.sum(axis=1, keepdims=True)
BLURRED = {"x": BLUR, "y": RANDOM.normal(BLUR @ TRUTH, 0.005)}
HOLLOW = {"fillstyle": "none", "markersize": 10}
SMOOTH: dict[str, Any] = {"penalty": "tikhonov", "tikhonov": {"order": 1}, "fit_intercept": False}


def predict(model: str, x: np.ndarray) -> dict[str, Any]:
    body = orjson.dumps({"model": model, "data": {"x": x.tolist()}})
    return dict(orjson.loads(service.work.predict.run(body, Context())))


def draw_kernels() -> None:
    curve, classes = panels(2, 3)
    x, across = RANDOM.uniform(-3, 3, (120, 1)), np.linspace(-3, 3, 200)
    y = RANDOM.normal(np.sin(2 * x[:, 0]) + x[:, 0] / 2, 0.3)
    curve.plot(x, y, ".", color="0.7", markersize=4)
    for name in ("linear", "polynomial", "rbf"):
        model = fit({"x": x, "y": y}, penalty="ridge", kernel={"name": name})["model"]
        curve.plot(across, predict(model, across[:, None])["predictions"], label=name)
    curve.legend(frameon=False)
    curve.set(title="loss: squared")

    points = RANDOM.uniform(-3, 3, (300, 2))
    inside = RANDOM.normal(np.hypot(*points.T), 0.2) < 2 + 0.6 * np.sin(3 * np.arctan2(*points.T))
    model = fit({"x": points, "y": inside * 1.0}, loss="hinge", penalty="ridge", kernel={})["model"]
    scores = predict(model, np.dstack(np.meshgrid(across, across)).reshape(-1, 2))["scores"]
    classes.scatter(*points.T, c=np.where(inside, "tab:blue", "0.7"), s=8)
    classes.contour(across, across, np.reshape(scores, (200, 200)), [0], colors="black", linewidths=1)
    classes.set(title="loss: hinge, kernel: rbf")
    save("kernels.png")


def draw_inverse_problem() -> None:
    data, ruined, recovered = panels(3, 2.6)
    data.plot(BLURRED["y"], ".", color="0.6", markersize=3)
    data.set(title="blurred data, and the truth")
    ruined.plot(fit(BLURRED, penalty="none", fit_intercept=False)["coefficients"], color="tab:red", linewidth=0.8)
    ruined.set(title="none")
    result = fit(BLURRED, **SMOOTH, select="evidence", posterior=True)
    mean, reach = np.array(result["coefficients"]), 2 * np.array(result["coefficient_sd"])
    recovered.plot(mean)
    recovered.fill_between(range(100), mean - reach, mean + reach, alpha=0.25, linewidth=0)
    recovered.set(title="tikhonov, ± 2 sd")
    for axes in (data, recovered):
        axes.plot(TRUTH, "--", color="black", linewidth=0.8)
    save("inverse_problem.png")


def draw_l_curve() -> None:
    curve, criteria = panels(2, 2.8)
    for select, marker in {"l_curve": "k+", "gcv": "kx", "evidence": "k^"}.items():
        result = fit(BLURRED, **SMOOTH, select=select, validation={"method": "none"})
        path = {name: np.array([entry[name] for entry in result["path"]]) for name in result["path"][0]}
        chosen = path["lambda"] == result["lambda"]
        curve.plot(path["residual_norm"][chosen], path["penalty_norm"][chosen], marker, label=select, **HOLLOW)
    curve.loglog(path["residual_norm"], path["penalty_norm"], color="0.4", linewidth=1)
    curve.set(xlabel="residual_norm", ylabel="penalty_norm", ylim=(0.05, None))
    curve.legend(frameon=False)
    criteria.semilogx(path["lambda"], -path["criterion"], color="0.4", linewidth=1)
    criteria.plot(result["lambda"], -path["criterion"][chosen], "k^", **HOLLOW)
    criteria.set(xlabel="lambda", ylabel="log evidence")
    save("l_curve.png")


if __name__ == "__main__":
    plt.rcParams.update({"font.size": 9, "axes.spines.top": False, "axes.spines.right": False})
    draw_kernels()
    draw_inverse_problem()
    draw_l_curve()
