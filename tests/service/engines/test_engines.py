"""What every engine must do."""

import os
import signal

import psutil

from tests.servers import eventually, has_ended
from tests.service.calls import ended, npz, problem, read_reply, submit, upload


def test_large_bodies_and_replies_pass_whole(deployed):
    before = deployed.files()
    reply = deployed.client.post("/v1/fit", json={"ballast": "x" * 9_000_000, "padding": 7_000_000})
    assert reply.json()["padding"] == "." * 7_000_000
    assert deployed.files() == before


def test_a_worker_reads_an_uploaded_dataset_until_it_is_deleted(deployed):
    client, id = deployed.client, upload(deployed.client, npz(rows=400_000))
    assert client.post("/v1/fit", json={"dataset": id}).json()["shape"] == [400_000, 3]
    client.delete(f"/v1/datasets/{id}")
    problem(client.post("/v1/fit", json={"dataset": id}), 404, "dataset_not_found")


def test_a_failure_is_an_error_that_quotes_nothing(deployed):
    reply = deployed.client.post("/v1/fit", json={"fail": "a private value"})
    problem(reply, 500, "internal_error")
    assert "a private value" not in reply.text + deployed.log


def test_progress_arrives_and_a_cancel_stops_the_work_and_keeps_the_worker(deployed, hold):
    fit = hold(progress=0.5)
    job = submit(deployed.client, fit.spec)
    worker = psutil.Process(fit.begun())
    eventually(lambda: deployed.client.get(job).json()["progress"] == 0.5)
    cancelled = deployed.client.post(f"{job}/cancel").json()
    assert (cancelled["status"], cancelled["progress"]) == ("cancelled", 0.5)
    assert fit.stopped == [worker.pid]
    assert not has_ended(worker)


def test_hanging_up_stops_the_work(deployed, hold):
    fit = hold()
    connection = deployed.begin("POST /v1/fit", fit.body)
    worker = fit.begun()
    connection.close()
    assert eventually(lambda: fit.stopped) == [worker]


def test_work_past_the_time_limit_is_stopped(deploy, hold):
    server, fit = deploy(max_run_seconds=1), hold()
    assert "REGFIT_MAX_RUN_SECONDS" in problem(server.client.post("/v1/fit", json=fit.spec), 422, "limit_exceeded")
    assert fit.stopped == fit.pids != []
    assert ended(server.client, submit(server.client, fit.spec))["error"]["code"] == "limit_exceeded"


def test_a_worker_killed_mid_fit_fails_only_its_own_call_and_is_replaced(deployed, hold):
    restarts = deployed.metric("worker_restarts_total")
    bystander, victim = hold(), hold()
    connections = [deployed.begin("POST /v1/fit", fit.body) for fit in (bystander, victim)]
    bystander.begun()
    os.kill(victim.begun(), signal.SIGKILL)

    status, reply = read_reply(connections[1])
    assert (status, reply["code"]) == (500, "worker_died")
    assert deployed.client.post("/v1/fit", json={}).json()["pid"] not in (*bystander.pids, *victim.pids)
    bystander.release()
    assert read_reply(connections[0])[0] == 200
    assert len(victim.pids) == 1
    assert deployed.metric("worker_restarts_total") == restarts + 1


def test_a_caller_who_leaves_the_line_is_not_served(deployed, hold):
    running, abandoned = hold(), hold()
    connections = [deployed.begin("POST /v1/fit", running.body) for _ in range(2)]
    running.begun(times=2)
    # Too large for the spare worker.
    waiting = deployed.begin("POST /v1/fit", abandoned.body.ljust(2**20))
    eventually(lambda: deployed.metric("waiting_calls") == 1)
    waiting.close()
    eventually(lambda: deployed.metric("waiting_calls") == 0)
    running.release()
    assert [read_reply(connection)[0] for connection in connections] == [200, 200]
    assert abandoned.pids == []


def test_a_call_that_no_worker_has_the_memory_for_is_refused(deployed):
    assert "bytes of memory" in problem(deployed.client.post("/v1/fit", json={"memory": 10**10}), 422, "limit_exceeded")


def test_spread_items_come_back_in_order(deployed):
    assert [item for item, _ in deployed.client.post("/v1/fit", json={"items": 5}).json()["items"]] == [0, 1, 2, 3, 4]
