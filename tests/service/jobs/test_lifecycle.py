import os
import signal
from concurrent.futures import ThreadPoolExecutor

import psutil

from tests.servers import eventually, has_ended
from tests.service.calls import all_pages, ended, npz, problem, read_reply, status, submit, upload


def test_a_job_is_queued_runs_and_succeeds(deployed, hold):
    client, first = deployed.client, hold(progress=0.25)
    running = submit(client, first.spec)
    queued = submit(client, {"padding": 3})
    eventually(lambda: client.get(running).json()["progress"] == 0.25)
    assert client.get(running, params={"wait": 0.05}).json()["status"] == "running"
    assert [(job["status"], job["progress"]) for job in client.get("/v1/jobs").json()["items"]] == [
        ("queued", 0),
        ("running", 0.25),
    ]

    waiting = deployed.begin(f"GET {queued}?wait=3600")
    first.release()
    job = read_reply(waiting)[1]
    assert (job["status"], job["progress"], job["result"]["padding"]) == ("succeeded", 1, "...")
    assert job["created_at"] <= job["started_at"] <= job["finished_at"]


def test_pages_hold_each_job_once_without_results(deployed):
    jobs = [ended(deployed.client, submit(deployed.client, {})) for _ in range(4)]
    summaries = [{name: value for name, value in job.items() if name != "result"} for job in reversed(jobs)]
    assert all_pages(deployed.client, "/v1/jobs", limit=2) == [summaries[:2], summaries[2:]]


def test_a_job_reads_cancelled_only_once_its_computation_has_stopped(deployed, hold):
    fit = hold(stubborn=True)
    job = submit(deployed.client, fit.spec)
    worker = psutil.Process(fit.begun())
    cancelling = [deployed.begin(f"POST {job}/cancel") for _ in range(2)]
    eventually(lambda: status(deployed.client, job) == "cancelled")
    assert has_ended(worker)
    assert [read_reply(connection)[1]["status"] for connection in cancelling] == ["cancelled"] * 2
    assert len(fit.pids) == 1


def test_a_queued_job_that_is_cancelled_never_runs(deployed, hold):
    client, first, second = deployed.client, hold(), hold()
    submit(client, first.spec)
    job = submit(client, second.spec)
    waiting = deployed.begin(f"GET {job}?wait=3600")
    assert client.post(f"{job}/cancel").json()["status"] == "cancelled"
    assert read_reply(waiting)[1]["status"] == "cancelled"
    first.release()
    ended(client, submit(client, {}))
    assert second.pids == []


def test_cancelling_a_finished_job_keeps_its_result(deployed):
    job = submit(deployed.client, {})
    assert ended(deployed.client, job) == deployed.client.post(f"{job}/cancel").json()


def test_deleting_a_running_job_stops_it_and_leaves_nothing(deployed, hold):
    before, fit = deployed.files(), hold()
    job = submit(deployed.client, fit.spec)
    fit.begun()
    assert deployed.client.delete(job).status_code == 204
    problem(deployed.client.get(job), 404, "job_not_found")
    assert deployed.metric("busy_workers") == 0
    assert deployed.files() == before


def test_one_idempotency_key_makes_one_job(deployed, hold):
    fit = hold()
    fit.release()
    with ThreadPoolExecutor(6) as threads:
        (job,) = set(threads.map(lambda _: submit(deployed.client, fit.spec, key="once"), range(6)))
    ended(deployed.client, job)
    assert len(fit.pids) == 1
    conflict = deployed.client.post("/v1/jobs", json={}, headers={"Idempotency-Key": "once"})
    problem(conflict, 409, "idempotency_conflict")


def test_a_dataset_cannot_be_deleted_while_a_job_needs_it(deployed, hold):
    client, id = deployed.client, upload(deployed.client, npz())
    fit = hold(needs=[id])
    running, queued = submit(client, fit.spec), submit(client, fit.spec)
    problem(client.delete(f"/v1/datasets/{id}"), 409, "dataset_in_use")
    client.post(f"{queued}/cancel")
    problem(client.delete(f"/v1/datasets/{id}"), 409, "dataset_in_use")
    fit.release()
    ended(client, running)
    assert client.delete(f"/v1/datasets/{id}").status_code == 204


def test_a_full_queue_refuses_new_jobs_but_neither_retries_nor_calls(deployed, hold):
    client, fit = deployed.client, hold()
    submit(client, fit.spec)
    fit.begun()
    queued = [submit(client, fit.spec, key=f"queued-{number}") for number in range(3)]

    refused = client.post("/v1/jobs", json={})
    assert "REGFIT_MAX_QUEUED_JOBS" in problem(refused, 429, "queue_full")
    assert int(refused.headers["retry-after"]) > 0
    assert submit(client, fit.spec, key="queued-0") == queued[0]
    assert client.post("/v1/fit", json={}).status_code == 200


def test_a_job_outlives_its_worker(deployed, hold):
    fit = hold()
    job = submit(deployed.client, fit.spec)
    os.kill(fit.begun(), signal.SIGKILL)
    second_worker = fit.begun(times=2)
    fit.release()
    assert ended(deployed.client, job)["result"]["pid"] == second_worker


def test_a_job_that_kills_its_workers_fails_alone(deployed, hold):
    poison = hold(crash=True)
    poison.release()
    job, next_job = submit(deployed.client, poison.spec), submit(deployed.client, {})
    failed = ended(deployed.client, job)
    assert (failed["status"], failed["error"]["code"], len(poison.pids)) == ("failed", "worker_died", 3)
    assert "REGFIT_MAX_JOB_ATTEMPTS" in failed["error"]["detail"]
    assert ended(deployed.client, next_job)["status"] == "succeeded"


def test_one_tenants_long_jobs_do_not_hold_up_anothers(keyed, hold):
    long = hold()
    for _ in range(4):
        submit(keyed.ann, long.spec)
    long.begun()
    assert ended(keyed.bob, submit(keyed.bob, {}))["status"] == "succeeded"
    assert keyed.ann.post("/v1/fit", json={}).status_code == 200


def test_a_tenant_that_has_not_had_a_turn_goes_before_older_jobs(keyed, hold):
    ended(keyed.ann, submit(keyed.ann, {}))
    first, backlog, newcomer = hold(), hold(), hold()
    submit(keyed.ann, first.spec)
    first.begun()
    submit(keyed.bob, backlog.spec)
    backlog.begun()
    submit(keyed.ann, backlog.spec)
    submit(keyed.cat, newcomer.spec)
    first.release()
    newcomer.begun()
    assert len(backlog.pids) == 1


def test_a_large_result_comes_back_whole(deployed):
    job = ended(deployed.client, submit(deployed.client, {"padding": 3_000_000}))
    assert job["result"]["padding"] == "." * 3_000_000
