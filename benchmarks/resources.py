"""Peak memory, measured on a server of its own: the resident bytes of all its processes, mapped files included."""

import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import psutil

from benchmarks.case import Case
from benchmarks.client import fit_upload, fresh_uploads
from benchmarks.problem import Problem
from benchmarks.report import Row, verdict
from benchmarks.server import ROOT, Server, regfit_server

MATRIX_MULTIPLE_LIMIT = 2.5

Checks = dict[str, Callable[[], list[Row]]]


def matrix_memory_check(case: Case) -> Checks:
    """What an upload and a fit add to the idle service, as a multiple of the matrix."""

    def check() -> list[Row]:
        problem, _ = case.draw(ROOT)
        idle, peak = _through_upload_and_fit(case, problem)
        multiple = (peak - idle) / problem.x.nbytes
        detail = f"{(peak - idle) / 1e6:.0f} MB above the idle service, for a matrix of {problem.x.nbytes / 1e6:.0f} MB"
        is_met = multiple <= MATRIX_MULTIPLE_LIMIT
        return [Row((case.name, f"{multiple:.2f}x", f"{MATRIX_MULTIPLE_LIMIT}x", verdict(is_met), detail))]

    return {case.name: check}


def total_memory_check(case: Case, limit: float) -> Checks:
    """The whole service's peak through an upload and a fit."""

    def check() -> list[Row]:
        problem, _ = case.draw(ROOT)
        idle, peak = _through_upload_and_fit(case, problem)
        detail = "the whole service, {:.2f} GB when idle; {:,} x {:,}".format(idle / 1e9, *problem.shape)
        return [Row((case.name, f"{peak / 1e9:.2f} GB", f"{limit / 1e9:g} GB", verdict(peak <= limit), detail))]

    return {case.name: check}


def _through_upload_and_fit(case: Case, problem: Problem) -> tuple[float, float]:
    upload = next(fresh_uploads(case, problem))
    return idle_and_peak_bytes(lambda server: fit_upload(server, *upload))


def idle_and_peak_bytes(work: Callable[[Server], object]) -> tuple[float, float]:
    with regfit_server() as server:
        parent = psutil.Process(server.pid)
        processes = [parent, *parent.children(recursive=True)]

        def resident() -> float:
            return sum(process.memory_info().rss for process in processes)

        return resident(), max(sample_during(lambda: work(server), resident))


def sample_during(work: Callable[[], object], measure: Callable[[], float]) -> list[float]:
    with ThreadPoolExecutor(1) as pool:
        running, samples = pool.submit(work), [measure()]
        while not running.done():
            time.sleep(0.002)
            samples.append(measure())
        running.result()
    return samples
