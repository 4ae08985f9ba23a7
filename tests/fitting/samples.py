"""Small seeded data sets, as the `data` of a request."""

import numpy as np

BINARY_LOSSES = ("logistic", "hinge", "squared_hinge")
# Each convex loss, as the options that ask for it.
LOSSES = {
    "squared": {"loss": "squared"},
    "logistic": {"loss": "logistic"},
    "multinomial": {"loss": "multinomial"},
    "poisson": {"loss": "poisson"},
    "squared_hinge": {"loss": "squared_hinge"},
    "huber": {"loss": "huber", "huber_delta": 1.2},
    "hinge": {"loss": "hinge"},
    "absolute": {"loss": "absolute"},
    "quantile": {"loss": "quantile", "quantile": 0.8},
}
SMOOTH_LOSSES = ("squared", "logistic", "multinomial", "poisson", "squared_hinge", "huber")


def sample(rows=60, columns=8, loss="squared", *, seed=0, weights=False, offset=False, density=1.0, correlation=0.5):
    """Columns of unequal means and scales, of which the first three drive the target."""
    random = np.random.default_rng(seed)
    shared = np.sqrt(correlation) * random.normal(size=(rows, 1))
    x = shared + np.sqrt(1 - correlation) * random.normal(size=(rows, columns))
    x = x * random.uniform(0.3, 4, columns) + random.uniform(-3, 3, columns)
    x[2:] *= random.random((rows - 2, columns)) < density
    drivers = (x[:, :3] - x[:, :3].mean(axis=0)) / x[:, :3].std(axis=0)
    signal = drivers @ np.array([1.5, -1.0, 0.7])[:columns]
    data = {"x": x}
    if loss == "multinomial":
        data["y"] = np.argmax(drivers + random.gumbel(size=(rows, 3)), axis=1)
        data["y"][:6] = [0, 1, 2, 0, 1, 2]
    elif loss in BINARY_LOSSES:
        data["y"] = (0.7 * signal + random.logistic(size=rows) > 0.3).astype(int)
    elif loss == "poisson":
        data["y"] = random.poisson(np.exp(0.5 + 0.4 * signal))
    else:
        data["y"] = 3 + signal + (random.normal(size=rows) if loss == "squared" else random.standard_t(3, rows))
    if weights:
        data["weights"] = random.uniform(0.2, 3, rows)
    if offset:
        data["offset"] = random.normal(0.2, 0.5, rows)
    return data


def with_column(data, column):
    return data | {"x": np.column_stack([data["x"], np.broadcast_to(column, len(data["x"]))])}


def shuffled_folds(rows, count):
    return np.random.default_rng(1).permutation(rows) % count


def groups(*feature_lists):
    return [{"features": list(features)} for features in feature_lists]
