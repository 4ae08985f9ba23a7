import os
import signal

import psutil

from tests.servers import eventually, has_ended
from tests.service.calls import problem, read_reply, submit


def test_a_call_moves_on_from_a_worker_that_dies_before_it_begins(scripted):
    next_worker = scripted.client.post("/v1/fit", json={}).json()["pid"]
    os.kill(next_worker, signal.SIGSTOP)
    connection = scripted.begin("POST /v1/fit", b"{}")
    eventually(lambda: scripted.metric("busy_workers") == 1)
    os.kill(next_worker, signal.SIGKILL)
    assert read_reply(connection)[0] == 200


def test_work_that_does_not_stop_when_asked_is_killed(scripted, hold):
    fit = hold(stubborn=True)
    connection = scripted.begin("POST /v1/fit", fit.body)
    worker = psutil.Process(fit.begun())
    connection.close()
    assert eventually(lambda: has_ended(worker))


def test_a_lone_call_gets_every_core_and_a_second_does_not(scripted, hold):
    first = hold()
    connection = scripted.begin("POST /v1/fit", first.body)
    first.begun()
    assert scripted.client.post("/v1/fit", json={}).json()["cores"] == 1
    first.release()
    assert read_reply(connection)[1]["cores"] == 4


def test_workers_start_with_one_blas_thread_and_no_keys(keyed):
    variables = keyed.workers()[0].environ()
    assert variables["OPENBLAS_NUM_THREADS"] == "1"
    assert "REGFIT_API_KEYS" not in variables


def test_calls_wait_for_memory_that_others_hold(scripted, hold):
    first, second = hold(memory=6 * 10**8), hold(memory=6 * 10**8)
    connections = [scripted.begin("POST /v1/fit", first.body)]
    first.begun()
    connections.append(scripted.begin("POST /v1/fit", second.body))
    eventually(lambda: scripted.metric("busy_workers") == 2)
    assert scripted.metric("reserved_memory_bytes") == 6 * 10**8
    assert second.pids == []

    first.release()
    second.begun()
    second.release()
    assert [read_reply(connection)[0] for connection in connections] == [200, 200]
    assert scripted.metric("reserved_memory_bytes") == 0


def test_a_call_that_can_never_fit_the_memory_budget_is_refused(scripted):
    reply = scripted.client.post("/v1/fit", json={"memory": 10**9 + 1})
    assert "REGFIT_MEMORY_BUDGET_BYTES" in problem(reply, 422, "limit_exceeded")


def test_one_tenants_calls_leave_a_worker_for_the_others(keyed, hold):
    flood = hold()
    connections = [keyed.begin("POST /v1/fit", flood.body, Authorization="Bearer secret-a") for _ in range(5)]
    eventually(lambda: keyed.metric("waiting_calls") == 3)
    assert keyed.bob.post("/v1/fit", json={}).status_code == 200
    flood.release()
    assert [read_reply(connection)[0] for connection in connections] == [200] * 5


def test_small_calls_pass_long_calls_and_jobs_which_still_finish(scripted, hold):
    job, long = hold(), hold()
    submit(scripted.client, job.spec)
    job.begun()
    connections = [scripted.begin("POST /v1/fit", long.body) for _ in range(3)]
    # One keeps an ordinary worker. The others have had their time on the spare.
    eventually(lambda: scripted.metric("waiting_calls") == scripted.metric("busy_workers") == 2)

    assert scripted.client.post("/v1/fit", json={}).status_code == 200
    submit(scripted.client, {})

    long.release()
    assert [read_reply(connection)[0] for connection in connections] == [200] * 3


def test_two_tenants_together_do_not_shut_out_a_thirds_small_calls(keyed, hold):
    long = hold()
    for key in "aabb":
        keyed.begin("POST /v1/fit", long.body, Authorization=f"Bearer secret-{key}")
    long.begun(times=4)
    assert keyed.cat.post("/v1/fit", json={}).status_code == 200


def test_the_service_is_live_but_not_ready_until_its_workers_are_warm(start_server, tmp_path, monkeypatch):
    monkeypatch.setenv("WARM_UNTIL", str(tmp_path / "warm"))
    server = start_server(scripted=True, wait_until_ready=False)
    early = server.begin("POST /v1/fit", b"{}")
    assert server.client.get("/healthz").status_code == 200
    problem(server.client.get("/readyz"), 503, "not_ready")

    (tmp_path / "warm").touch()
    eventually(lambda: server.client.get("/readyz").status_code == 200)
    assert server.metric("warm_workers") == 2
    assert read_reply(early)[0] == 200
