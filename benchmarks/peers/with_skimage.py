"""scikit-image's Chambolle projection. The setting is its stopping threshold."""

from pathlib import Path

import numpy as np
from skimage.restoration import denoise_tv_chambolle

from benchmarks.problem import Arrays


def fit(arrays: Arrays, threshold: str, _: Path) -> np.ndarray:
    image, weight = arrays["image"], arrays["image"].size * float(arrays["lambda"]) / 2
    return denoise_tv_chambolle(image, weight, eps=float(threshold), max_num_iter=10_000).ravel()
