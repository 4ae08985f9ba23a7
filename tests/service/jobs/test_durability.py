import resource
import sys

import psutil
import pytest

from tests.servers import eventually, has_ended
from tests.service.calls import ended, npz, problem, read_reply, status, submit, upload


def test_killing_the_server_loses_nothing_uses_no_attempt_and_leaves_no_workers(start_server, hold):
    server, fit = start_server(scripted=True, max_job_attempts=1), hold(stubborn=True)
    finished = submit(server.client, {"padding": 5})
    result = ended(server.client, finished)
    dataset = upload(server.client, npz())
    running = submit(server.client, fit.spec)
    fit.begun()
    queued = submit(server.client, {"needs": [dataset]}, key="retry")
    stored = server.files()
    server.begin("POST /v1/datasets", b" " * 2_000_000, Content_Length=3_000_000)
    eventually(lambda: server.files() > stored)
    workers = server.workers()

    server.kill()
    eventually(lambda: all(map(has_ended, workers)))
    server = start_server(scripted=True, max_job_attempts=1)

    assert server.files() == stored
    assert server.client.get(finished).json() == result
    assert submit(server.client, {"needs": [dataset]}, key="retry") == queued
    problem(server.client.delete(f"/v1/datasets/{dataset}"), 409, "dataset_in_use")
    fit.release()
    assert [ended(server.client, job)["status"] for job in (running, queued)] == ["succeeded"] * 2


def test_sigterm_lets_running_work_finish_and_starts_no_more(start_server, hold):
    server, job_fit, call_fit, queued_fit = start_server(scripted=True), hold(), hold(), hold()
    job, queued = submit(server.client, job_fit.spec), submit(server.client, queued_fit.spec)
    waiting, call = server.begin(f"GET {queued}?wait=3600"), server.begin("POST /v1/fit", call_fit.body)
    job_fit.begun()
    call_fit.begun()
    workers = server.workers()

    for process in (server.process, *workers):
        process.terminate()
    assert read_reply(waiting)[1]["status"] == "queued"
    call_fit.release()
    assert read_reply(call)[0] == 200
    job_fit.release()
    assert server.process.wait(30) == 0
    assert all(map(has_ended, workers))
    assert queued_fit.pids == []

    server = start_server(scripted=True)
    assert status(server.client, job) == "succeeded"
    assert len(job_fit.pids) == 1
    assert queued_fit.begun()


def test_work_that_outlasts_the_drain_is_refused_or_queued_again(start_server, hold):
    server, fit = start_server(scripted=True, drain_seconds=0, max_job_attempts=1), hold(stubborn=True)
    job = submit(server.client, fit.spec)
    call = server.begin("POST /v1/fit", fit.body)
    fit.begun(times=2)

    server.process.terminate()
    code, reply = read_reply(call)
    assert (code, reply["code"]) == (503, "shutting_down")
    assert server.process.wait(30) == 0

    fit.release()
    assert ended(start_server(scripted=True).client, job)["status"] == "succeeded"


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux can limit another process's file sizes.")
def test_a_disk_that_takes_no_more_is_a_clear_error_and_leaves_nothing(start_server, hold):
    server = start_server(scripted=True)
    client = server.client

    def limit_files(size):
        psutil.Process(server.process.pid).rlimit(resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))

    limit_files(1_000_000)
    problem(client.post("/v1/datasets", content=npz(rows=50_000)), 507, "disk_full")
    problem(client.post("/v1/jobs", content=b"{}".ljust(2_000_000)), 507, "disk_full")
    assert server.files() == set()
    assert ended(client, submit(client, {"padding": 2_000_000}))["error"]["code"] == "disk_full"
    assert [path.name for path in server.files()] == ["spec.json"]

    # Now small files fit, but the database cannot grow.
    fit = hold()
    job = submit(client, fit.spec)
    fit.begun()
    stored = server.files()
    limit_files((server.data_dir / "regfit.sqlite3-wal").stat().st_size)
    problem(client.post("/v1/datasets", content=npz()), 507, "disk_full")
    problem(client.post("/v1/jobs", json={}), 507, "disk_full")
    assert server.files() == stored
    fit.release()
    eventually(lambda: server.events("job table could not be written"))

    limit_files(resource.RLIM_INFINITY)
    assert ended(client, job)["status"] == "succeeded"
    assert client.get("/v1/datasets").json() == {"items": []}


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux can limit another process's open files.")
def test_a_result_outlasts_a_shortage_of_file_handles(start_server, hold):
    server, fit = start_server(scripted=True), hold()
    job = submit(server.client, fit.spec)
    fit.begun()
    process = psutil.Process(server.process.pid)
    soft, hard = process.rlimit(resource.RLIMIT_NOFILE)

    process.rlimit(resource.RLIMIT_NOFILE, (3, hard))
    fit.release()
    eventually(lambda: server.events("result is waiting for a file handle"))
    process.rlimit(resource.RLIMIT_NOFILE, (soft, hard))

    assert ended(server.client, job)["status"] == "succeeded"
    assert len(fit.pids) == 1


def test_retention_expires_only_what_is_finished_with(start_server, hold):
    server = start_server(scripted=True, retention_seconds=2)
    client = server.client
    finished = submit(client, {})
    needed = upload(client, npz(seed=1))
    fit = hold(needs=[needed])
    running = submit(client, fit.spec)
    unused = upload(client, npz(seed=2))

    eventually(lambda: client.get(f"/v1/datasets/{unused}").status_code == client.get(finished).status_code == 404)
    assert client.get(f"/v1/datasets/{needed}").status_code == 200
    assert status(client, running) == "running"
    fit.release()
    assert eventually(lambda: not server.files())
