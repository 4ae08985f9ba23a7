"""Whole requests, with the data's journey in the time; start-up; and health under load."""

import tempfile
import time

from benchmarks.case import Case
from benchmarks.client import request_body
from benchmarks.data import Diabetes, Synthetic
from benchmarks.peers.libraries import Library
from benchmarks.report import Row, duration, verdict
from benchmarks.resources import sample_during
from benchmarks.server import ROOT, regfit_server

START_LIMITS = {"start-first": 60, "start-again": 5}
HEALTH_LIMIT = 0.05

ENDPOINT = Library("FastAPI + scikit-learn", "endpoint.py")
PANDAS = Library("pandas + scikit-learn", "with_pandas.py", lambda _: ["pyarrow", "c"])

LARGE_JSON = Case("json-40mb", Synthetic(21_000, 100), (ENDPOINT,), 4, grid=(0.01,), transport="json")
CASES = [
    Case("json-small-fit", Diabetes(), (ENDPOINT,), 2, grid=(0.01,), transport="json"),
    Case("json-small-cv", Diabetes(), (ENDPOINT,), 10, folds=10, transport="json"),
    LARGE_JSON,
    Case("csv-100mb-cv", Synthetic(105_000, 100), (PANDAS,), 3, folds=10, transport="csv"),
]


def start_up() -> list[Row]:
    """The first start has an empty kernel cache, which the second finds filled."""
    rows, body = [], (ROOT / "examples" / "diabetes.json").read_bytes()
    with tempfile.TemporaryDirectory() as cache:
        for name, limit in START_LIMITS.items():
            start = time.perf_counter()
            with regfit_server(NUMBA_CACHE_DIR=cache) as server:
                seconds = time.perf_counter() - start
                detail = f"the first fit then took {duration(server.call('POST', '/v1/fit', body)[0])}"
            rows.append(Row((name, duration(seconds), duration(limit), verdict(seconds <= limit), detail)))
    return rows


def health_under_load() -> list[Row]:
    body = request_body(LARGE_JSON.draw(ROOT)[0])
    with regfit_server() as server:
        latencies = sample_during(
            lambda: [server.call("POST", "/v1/fit", body) for _ in range(5)], lambda: server.call("GET", "/healthz")[0]
        )
    worst = max(latencies)
    detail = f"slowest of {len(latencies)} calls during five fits of a {len(body) / 1e6:.0f} MB body"
    return [Row(("healthz", duration(worst), duration(HEALTH_LIMIT), verdict(worst <= HEALTH_LIMIT), detail))]


CHECKS = {"start": start_up, "healthz": health_under_load}
