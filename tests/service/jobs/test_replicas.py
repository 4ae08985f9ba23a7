"""Two servers on one PostgreSQL database and one data folder, each with workers of its own."""

import signal
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from tests.servers import Server, eventually
from tests.service.calls import ended, npz, problem, read_reply, status, submit, upload

pytestmark = pytest.mark.scale_out


@pytest.fixture(scope="module")
def settings(postgres):
    return {"scripted": True, "database_url": postgres.new_database(), "lease_seconds": 2, "max_job_attempts": 1}


@pytest.fixture(scope="module")
def replicas(tmp_path_factory, settings):
    """They start at once, on an empty database. A test may replace one."""
    folder = tmp_path_factory.mktemp("replicas")
    with ThreadPoolExecutor() as threads:
        running = list(threads.map(lambda _: Server(folder, **settings).__enter__(), range(2)))
    yield running
    for replica in running:
        replica.__exit__()


def owner_first(replicas, worker):
    return sorted(replicas, key=lambda replica: replica.process.pid != psutil.Process(worker).ppid())


def test_each_job_runs_once_whichever_replica_takes_it(replicas, hold):
    fits = [hold() for _ in range(8)]
    for fit in fits:
        fit.release()

    def submit_to_both(number):
        return submit(replicas[number % 2].client, fits[number // 2].spec, key=f"once-{number // 2}")

    with ThreadPoolExecutor(8) as threads:
        jobs = list(threads.map(submit_to_both, range(16)))
    assert jobs[::2] == jobs[1::2]
    assert all(ended(replicas[0].client, job) == ended(replicas[1].client, job) for job in jobs)
    assert [len(fit.pids) for fit in fits] == [1] * 8


def test_the_other_replica_sees_progress_guards_the_dataset_and_cancels(replicas, hold):
    id = upload(replicas[0].client, npz())
    fit = hold(progress=0.25, needs=[id])
    job = submit(replicas[1].client, fit.spec)
    owner, other = owner_first(replicas, fit.begun())
    eventually(lambda: other.client.get(job).json()["progress"] == 0.25)
    problem(other.client.delete(f"/v1/datasets/{id}"), 409, "dataset_in_use")
    waiting = owner.begin(f"GET {job}?wait=3600")
    assert other.client.post(f"{job}/cancel").json()["status"] == "cancelled"
    assert fit.stopped == fit.pids
    assert read_reply(waiting)[1]["status"] == "cancelled"


def test_a_dead_replicas_job_is_taken_over_and_its_successor_disturbs_nothing(replicas, settings, hold):
    fit = hold()
    job = submit(replicas[0].client, fit.spec)
    owner, other = owner_first(replicas, fit.begun())
    stored = other.files()
    other.begin("POST /v1/datasets", b" " * 2_000_000, Content_Length=3_000_000)
    arriving = eventually(lambda: other.files() - stored)

    owner.__exit__()
    second_worker = fit.begun(times=2)
    replicas[replicas.index(owner)] = Server(owner.folder, **settings).__enter__()
    assert arriving <= other.files()
    fit.release()
    assert ended(other.client, job)["result"]["pid"] == second_worker
    assert len(fit.pids) == 2


def test_a_replica_that_wakes_after_a_takeover_records_nothing(replicas, hold):
    fit = hold()
    job = submit(replicas[0].client, fit.spec)
    owner, other = owner_first(replicas, fit.begun())
    owner.process.send_signal(signal.SIGSTOP)
    try:
        second_worker = fit.begun(times=2)
        fit.release()
        recorded = ended(other.client, job)
    finally:
        owner.process.send_signal(signal.SIGCONT)
    eventually(lambda: owner.events("job was taken over"))
    assert recorded["result"]["pid"] == second_worker
    assert owner.client.get(job).json() == recorded


def test_a_lost_database_fails_readiness_and_loses_no_job(replicas, postgres, hold):
    client, fit = replicas[0].client, hold()
    job = submit(client, fit.spec)
    fit.begun()
    postgres.stop()
    try:
        fit.release()
        assert "database" in problem(client.get(job), 503, "not_ready")
        eventually(lambda: client.get("/readyz").status_code == 503)
        assert client.post("/v1/fit", json={}).status_code == 200
    finally:
        postgres.start()
    eventually(lambda: status(client, job) == "succeeded" and client.get("/readyz").status_code == 200)
