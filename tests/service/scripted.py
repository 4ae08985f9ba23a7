"""The real service with workers that do what a request's body says, so that tests control time and failure.

`python -m tests.service.scripted` starts it. A body may hold:
    mark      a file to which the worker appends its pid when it begins; MARK.stopped gets it when it is stopped
    memory    bytes to ask of the budget
    progress  a share to report
    until     a file to wait for, stopping when asked unless `stubborn`
    crash     true, to die on the spot
    fail      the message of an exception to raise
    padding   the number of characters to add to the reply
    dataset   the id of a dataset to open and describe
    items     a number of items to spread, each of which follows `mark` and `until`
    needs     the ids of the datasets that a job needs
"""

import json
import os
import signal
import time
from functools import partial
from pathlib import Path

from service.engines.failures import Stopped
from service.engines.tasks import Check, Ingest
from solvers.runtime import checkpoint, supervised


def warm_up():
    while "WARM_UNTIL" in os.environ and not Path(os.environ["WARM_UNTIL"]).exists():
        time.sleep(0.01)


def perform(task, context):
    if isinstance(task, Ingest):
        from service.datasets.ingest import ingest

        return ingest(task.upload, task.options, task.folder, context).model_dump_json().encode()
    script = json.loads(task.body if isinstance(task.body, bytes) else task.body.read_bytes())
    if isinstance(task, Check):
        return json.dumps(script.get("needs", [])).encode()
    context.wait_for_memory(script.get("memory", 0))
    cores = context.monitor.cores()
    context.monitor.progress(script.get("progress", 0))
    reply = {"pid": os.getpid(), "cores": cores, "padding": "." * script.get("padding", 0)}
    if "dataset" in script:
        reply |= _describe(script["dataset"], context)
    with supervised(context.monitor, None):
        items = context.monitor.spread(partial(_hold, script), range(script.get("items", 1)))
    if script.get("crash"):
        os.kill(os.getpid(), signal.SIGKILL)
    if "fail" in script:
        raise RuntimeError(script["fail"])
    return json.dumps(reply | {"items": items}).encode()


def _hold(script, item):
    if "mark" in script:
        _mark(Path(script["mark"]))
    try:
        while "until" in script and not Path(script["until"]).exists():
            if not script.get("stubborn"):
                checkpoint()
            time.sleep(0.005)
    except Stopped:
        _mark(Path(script["mark"]).with_suffix(".stopped"))
        raise
    return item, os.getpid()


def _mark(path):
    with path.open("a") as marks:
        print(os.getpid(), file=marks)


def _describe(id, context):
    from service.datasets.storage import open_dataset

    shape = open_dataset(id, "dataset", context).x.shape
    written_at = (context.datasets / id / "x.npy").stat().st_mtime_ns
    return {"shape": shape, "written_at": written_at, "datasets": str(context.datasets)}


if __name__ == "__main__":
    from service.server import run_server
    from service.settings import Settings

    run_server(Settings(), "tests.service.scripted")
