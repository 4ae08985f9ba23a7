"""Checks of regfit alone: start-up, health under load, and peak memory. Each starts its own server."""

import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import psutil

from benchmarks.case import Case
from benchmarks.cases import DENSE_MEMORY_CASES, LARGE_JSON, SPARSE_MEMORY_CASE
from benchmarks.client import fit_upload, fresh_uploads, request_body
from benchmarks.problem import Problem
from benchmarks.report import Row, duration, verdict
from benchmarks.server import ROOT, regfit_server

START_LIMITS = {"start-first": 60, "start-again": 5}
HEALTH_LIMIT = 0.05
MATRIX_MULTIPLE_LIMIT = 2.5
SPARSE_BYTES_LIMIT = 2e9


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
    body = request_body(_problem(LARGE_JSON))
    with regfit_server() as server:
        latencies = _sample_during(
            lambda: [server.call("POST", "/v1/fit", body) for _ in range(5)], lambda: server.call("GET", "/healthz")[0]
        )
    worst = max(latencies)
    detail = f"slowest of {len(latencies)} calls during five fits of a {len(body) / 1e6:.0f} MB body"
    return [Row(("healthz", duration(worst), duration(HEALTH_LIMIT), verdict(worst <= HEALTH_LIMIT), detail))]


def dense_memory(case: Case) -> list[Row]:
    problem = _problem(case)
    idle, peak = _idle_and_peak_bytes(case, problem)
    multiple = (peak - idle) / problem.x.nbytes
    detail = f"{(peak - idle) / 1e6:.0f} MB above the idle service, for a matrix of {problem.x.nbytes / 1e6:.0f} MB"
    is_met = multiple <= MATRIX_MULTIPLE_LIMIT
    return [Row((case.name, f"{multiple:.2f}x", f"{MATRIX_MULTIPLE_LIMIT}x", verdict(is_met), detail))]


def sparse_memory(case: Case) -> list[Row]:
    problem = _problem(case)
    idle, peak = _idle_and_peak_bytes(case, problem)
    detail = "the whole service, {:.2f} GB when idle; {:,} x {:,} with {:,} non-zeros"
    detail = detail.format(idle / 1e9, *problem.x.shape, problem.x.nnz)
    limit = f"{SPARSE_BYTES_LIMIT / 1e9:g} GB"
    return [Row((case.name, f"{peak / 1e9:.2f} GB", limit, verdict(peak <= SPARSE_BYTES_LIMIT), detail))]


def _problem(case: Case) -> Problem:
    return case.problem(case.sample(ROOT))


def _idle_and_peak_bytes(case: Case, problem: Problem) -> tuple[float, float]:
    """Resident memory of all the service's processes, mapped files included, through an upload and a fit."""
    upload = next(fresh_uploads(case, problem))
    with regfit_server() as server:
        parent = psutil.Process(server.pid)
        processes = [parent, *parent.children(recursive=True)]

        def resident() -> float:
            return sum(process.memory_info().rss for process in processes)

        return resident(), max(_sample_during(lambda: fit_upload(server, *upload), resident))


def _sample_during(work: Callable[[], object], measure: Callable[[], float]) -> list[float]:
    with ThreadPoolExecutor(1) as pool:
        running, samples = pool.submit(work), [measure()]
        while not running.done():
            time.sleep(0.002)
            samples.append(measure())
        running.result()
    return samples


CHECKS: dict[str, Callable[[], list[Row]]] = {
    "start": start_up,
    "healthz": health_under_load,
    **{case.name: partial(dense_memory, case) for case in DENSE_MEMORY_CASES},
    SPARSE_MEMORY_CASE.name: partial(sparse_memory, SPARSE_MEMORY_CASE),
}
