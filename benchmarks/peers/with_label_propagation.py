"""scikit-learn's LabelPropagation, on the same ten neighbours. Its dense default kernel is far slower at this size."""

import numpy as np
from sklearn.preprocessing import scale
from sklearn.semi_supervised import LabelPropagation


def fit(arrays, setting, _folder):
    known = np.full(len(arrays["x"]), -1)
    known[: len(arrays["known"])] = arrays["known"]
    model = LabelPropagation(kernel="knn", n_neighbors=10, n_jobs=-1 if setting == "threads" else None)
    return model.fit(scale(arrays["x"]), known).transduction_
