"""Draws the pictures of docs/signals.md, from real fits. Run it with matplotlib installed."""

from pathlib import Path
from typing import Any

import numpy as np
import orjson
from matplotlib import pyplot as plt
from PIL import Image

import service.work.fit
from service.work.context import Context

FOLDER = Path(__file__).parent
RANDOM = np.random.default_rng(0)
PLACES = np.arange(400)
STEPS = np.array([0, 2, 0.5, 0, -1.5, 0])[np.searchsorted([60, 130, 190, 280, 320], PLACES, side="right")]


def fit(data: dict[str, Any], **options: Any) -> dict[str, Any]:
    body = orjson.dumps({"data": data, **options}, option=orjson.OPT_SERIALIZE_NUMPY)
    return dict(orjson.loads(service.work.fit.run(body, Context())))


def save(name: str) -> None:
    plt.savefig(FOLDER / name, dpi=100)
    plt.close()
    Image.open(FOLDER / name).convert("RGB").quantize(48).save(FOLDER / name, optimize=True)


def panels(count: int, height: float) -> Any:
    return plt.subplots(1, count, figsize=(8, height), layout="constrained", squeeze=False)[1][0]


def draw_signal(penalty: str, truth: np.ndarray, **options: Any) -> None:
    y = RANDOM.normal(truth, 0.4)
    result, (axes,) = fit({"y": y}, penalty=penalty, **options), panels(1, 2.4)
    cleaned = np.array(result["coefficients"])
    axes.plot(y, ".", color="0.7", markersize=3, label="data")
    axes.plot(truth, "--", color="black", linewidth=0.8, label="truth")
    axes.plot(cleaned, color="tab:blue", label=penalty)
    if "coefficient_sd" in result:
        reach = 2 * np.array(result["coefficient_sd"])
        axes.fill_between(PLACES, cleaned - reach, cleaned + reach, alpha=0.25, linewidth=0, label="± 2 sd")
    axes.legend(loc="center left", bbox_to_anchor=(1, 0.5), frameon=False)
    save(f"{penalty}.png")


def draw_image() -> None:
    down, across = np.indices((128, 128))
    truth = (
        0.2 + 0.6 * (np.hypot(down - 50, across - 48) < 32) + 0.3 * ((abs(down - 90) < 22) & (abs(across - 88) < 28))
    )
    y = RANDOM.normal(truth, 0.25)
    cleaned = fit({"y": y.ravel()}, penalty="total_variation", signal={"shape": [128, 128]})["coefficients"]
    for axes, (title, image) in zip(
        panels(3, 2.8), {"truth": truth, "data": y, "total_variation": cleaned}.items(), strict=True
    ):
        axes.imshow(np.reshape(image, truth.shape), cmap="gray", vmin=0, vmax=1.2)
        axes.set(title=title, xticks=[], yticks=[])
    save("image.png")


def draw_deblurring() -> None:
    truth, x = STEPS[::4], np.exp(-0.5 * ((PLACES[:100] - PLACES[:100, None]) / 2) ** 2) / 5
    y = RANDOM.normal(x @ truth, 0.03)
    first, *others = panels(4, 2.3)
    first.plot(y, ".", color="0.5", markersize=3)
    first.set_title("blurred data")
    for axes, penalty in zip(others, ("none", "total_variation", "potts"), strict=True):
        axes.plot(fit({"x": x, "y": y}, penalty=penalty, fit_intercept=False)["coefficients"], linewidth=1.2)
        axes.plot(truth, "--", color="black", linewidth=0.8)
        axes.set_title(penalty)
    save("deblurring.png")


if __name__ == "__main__":
    plt.rcParams.update({"font.size": 9, "axes.spines.top": False, "axes.spines.right": False})
    draw_signal("potts", STEPS)
    draw_signal("total_variation", STEPS)
    draw_signal("fused_lasso", STEPS, alpha=0.05)
    draw_signal("tikhonov", 2 * np.sin(PLACES / 30) * np.exp(-PLACES / 300), tikhonov={"order": 2}, posterior=True)
    draw_image()
    draw_deblurring()
