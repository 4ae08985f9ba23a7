"""A cross-validated lasso on more Parquet than the Dask workers can hold, beside the time they take to read it."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
import orjson
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.report import Row, duration, verdict
from benchmarks.server import CALL_TIMEOUT, ROOT, BenchmarkError, regfit_server

FILES, ROWS_PER_FILE, FEATURES = 21, 500_000, 49
TRUTH = np.where(np.arange(FEATURES) % 5 == 0, 1.0, 0.0)
MEMORY_LIMIT, READ_MULTIPLE_LIMIT, REPEATS = "1GB", 2, 3
REQUEST = {"data": {"parquet_folder": "table", "target": "y"}, "penalty": "lasso", "validation": {"folds": 10}}


def write_files(root: Path, count: int = FILES) -> None:
    """Correlated doubles and a target with unit noise, with PyArrow's default settings."""
    (root / "table").mkdir()
    for file in range(count):
        rng = np.random.default_rng(file)
        x = rng.normal(size=(FEATURES, ROWS_PER_FILE)) + rng.normal(size=ROWS_PER_FILE)
        columns = {f"x{position}": column for position, column in enumerate(x)}
        table = pa.table(columns | {"y": TRUTH @ x + rng.normal(size=ROWS_PER_FILE)})
        pq.write_table(table, root / "table" / f"{file:02}.parquet")


def read_in_batches(path: Path, rows: int) -> int:
    """A whole file at once is more than a worker has room for."""
    file = pq.ParquetFile(path, buffer_size=2**16, pre_buffer=False)
    return sum(batch.num_rows for batch in file.iter_batches(rows, use_threads=False))


@contextmanager
def cluster(workers: int) -> Iterator[Any]:
    """A client of single-threaded workers, which Dask restarts if they outgrow the limit."""
    from distributed import Client, LocalCluster

    with (
        LocalCluster(n_workers=0, host="127.0.0.1", dashboard_address=None, silence_logs=50) as scheduler,
        Client(scheduler) as client,
    ):
        flags = f"--nworkers {workers} --nthreads 1 --memory-limit {MEMORY_LIMIT} --host 127.0.0.1 --no-dashboard"
        command = [sys.executable, "-m", "dask", "worker", scheduler.scheduler_address, *flags.split()]
        command += ["--dashboard-address", "127.0.0.1:0"]
        process = subprocess.Popen(command, env=os.environ | {"PYTHONPATH": str(ROOT)}, stderr=subprocess.DEVNULL)
        try:
            client.wait_for_workers(workers, timeout=120)
            yield client
        finally:
            process.terminate()
            process.wait()


def peak_bytes() -> int:
    """Of the process that runs this, so far."""
    return 1024 * int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])


def time_with(workers: int, root: Path) -> tuple[float, float, int]:
    """The seconds to fit and to read, at the faster of two batch sizes, and a worker's peak memory in a fit."""
    from distributed import wait

    paths = sorted((root / "table").iterdir())
    with cluster(workers) as client:
        addresses = set(client.nthreads())

        def read(rows: int) -> float:
            start = time.perf_counter()
            wait(futures := client.map(read_in_batches, paths, rows=rows, pure=False), CALL_TIMEOUT)
            seconds = time.perf_counter() - start
            client.gather(futures)
            client.run(lambda: pa.default_memory_pool().release_unused())
            return seconds

        with regfit_server(REGFIT_DASK=client.scheduler.address, REGFIT_PARQUET_ROOT=str(root)) as server:
            fit = partial(server.call, "POST", "/v1/fit", orjson.dumps(REQUEST))
            # This warms the workers and the page cache, for both sides.
            result = fit()[1]
            peak = max(client.run(peak_bytes).values())
            rounds = [(fit()[0], read(2**13), read(2**15)) for _ in range(REPEATS)]
        if set(client.nthreads()) != addresses:
            raise BenchmarkError("A worker was restarted.")
    is_right = np.abs(result["coefficients"] - TRUTH).max() < 0.01 and abs(result["held_out"]["error"] - 1) < 0.01
    if not (is_right and result["diagnostics"]["converged"]):
        raise BenchmarkError("The fit did not find the model that made the data.")
    fitting, *reading = (median(times) for times in zip(*rounds, strict=True))
    return fitting, min(reading), peak


def measure(root: Path) -> list[Row]:
    size = sum(path.stat().st_size for path in (root / "table").iterdir())
    timings, rows = {workers: time_with(workers, root) for workers in (1, 2)}, []
    for workers, (fitting, reading, peak) in timings.items():
        multiple = fitting / reading
        detail = (
            f"{duration(fitting)} to fit {size / 1e9:.1f} GB and {duration(reading)} to read it; peak "
            f"{peak / 1e6:.0f} MB a worker; {timings[1][0] / fitting:.2f}x the speed of one worker "
            f"(reading: {timings[1][1] / reading:.2f}x)"
        )
        outcome = verdict(multiple <= READ_MULTIPLE_LIMIT)
        rows.append(Row((f"parquet-{workers}-workers", f"{multiple:.2f}x", f"{READ_MULTIPLE_LIMIT}x", outcome, detail)))
    return rows


def parquet_on_dask() -> list[Row]:
    with tempfile.TemporaryDirectory() as folder:
        write_files(Path(folder))
        return measure(Path(folder))


CHECKS = {"parquet": parquet_on_dask}
