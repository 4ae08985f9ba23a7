import time

import psutil
import pytest

from tests.servers import Server, eventually
from tests.service.calls import ended, npz, problem, read_reply, status, submit

MEGABYTE = 10**6


@pytest.fixture(scope="module")
def _tight(tmp_path_factory):
    settings = {
        "max_body_bytes": 2 * MEGABYTE,
        "max_upload_bytes": 3 * MEGABYTE,
        "disk_budget_bytes": 3 * MEGABYTE,
        "memory_budget_bytes": 1000 * MEGABYTE,
        "max_memory_wait_seconds": 0.05,
        "max_waiting_calls": 1,
        "max_wait_seconds": 1,
    }
    with Server(tmp_path_factory.mktemp("tight"), scripted=True, **settings) as running:
        yield running


@pytest.fixture
def tight(_tight):
    eventually(lambda: _tight.metric("busy_workers") == _tight.metric("reserved_disk_bytes") == 0)
    return _tight


@pytest.fixture(scope="module")
def impatient(tmp_path_factory):
    settings = {"stall_seconds": 0.2, "max_run_seconds": 0.8}
    with Server(tmp_path_factory.mktemp("impatient"), scripted=True, **settings) as running:
        yield running


def sockets_of(server, connection):
    sockets = psutil.Process(server.process.pid).net_connections("tcp")
    return [found for found in sockets if found.raddr == connection.getsockname()]


@pytest.mark.parametrize(
    ("path", "limit"),
    [("/v1/fit", "BODY"), ("/v1/predict", "BODY"), ("/v1/jobs", "BODY"), ("/v1/datasets", "UPLOAD")],
)
def test_a_body_announced_as_too_large_is_refused_before_it_is_sent(tight, path, limit):
    code, reply = read_reply(tight.begin(f"POST {path}", Content_Length=3 * MEGABYTE + 1))
    assert (code, reply["code"]) == (413, "body_too_large")
    assert f"REGFIT_MAX_{limit}_BYTES" in reply["detail"]


def test_a_body_of_unannounced_size_is_refused_at_the_limit_and_leaves_nothing(tight):
    before = tight.files()
    problem(tight.client.post("/v1/fit", content=iter([b" " * MEGABYTE] * 2 + [b"{}"])), 413, "body_too_large")
    assert tight.files() == before
    assert tight.client.post("/v1/fit", content=b"{}".ljust(2 * MEGABYTE)).status_code == 200


def test_transfers_share_one_disk_budget(tight):
    before = tight.files()
    unfinished = tight.begin("POST /v1/datasets", b" " * 2 * MEGABYTE, Content_Length=3 * MEGABYTE)
    eventually(lambda: tight.metric("reserved_disk_bytes") == 2 * MEGABYTE)
    body = b"{}".ljust(2 * MEGABYTE)

    refused = tight.client.post("/v1/fit", content=body)
    assert "REGFIT_DISK_BUDGET_BYTES" in problem(refused, 429, "busy")

    unfinished.close()
    eventually(lambda: tight.files() == before)
    assert tight.client.post("/v1/fit", content=body).status_code == 200


def test_without_memory_a_call_is_told_to_come_back_and_a_job_waits(tight, hold):
    large = hold(memory=600 * MEGABYTE)
    tight.begin("POST /v1/fit", large.body)
    large.begun()

    refused = tight.client.post("/v1/fit", json={"memory": 600 * MEGABYTE})
    assert "REGFIT_MEMORY_BUDGET_BYTES" in problem(refused, 429, "busy")

    tries = tight.metric("task_seconds_count", task="fit")
    job = submit(tight.client, {"memory": 600 * MEGABYTE})
    eventually(lambda: tight.metric("task_seconds_count", task="fit") > tries)
    assert status(tight.client, job) == "running"
    large.release()
    assert ended(tight.client, job)["status"] == "succeeded"


def test_the_line_for_a_worker_is_bounded_in_length_and_time(tight, hold):
    fit = hold()
    for _ in range(2):
        tight.begin("POST /v1/fit", fit.body)
    fit.begun(times=2)
    too_large_for_the_spare = b"{}".ljust(2**20)
    waiting = tight.begin("POST /v1/fit", too_large_for_the_spare)
    eventually(lambda: tight.metric("waiting_calls") == 1)

    refused = tight.client.post("/v1/fit", content=too_large_for_the_spare)
    assert "REGFIT_MAX_WAITING_CALLS" in problem(refused, 429, "busy")
    assert int(refused.headers["retry-after"]) > 0

    code, reply = read_reply(waiting)
    assert code == 429
    assert "REGFIT_MAX_WAIT_SECONDS" in reply["detail"]


def test_calls_and_jobs_are_stopped_at_the_run_time_limit(impatient, hold):
    job = submit(impatient.client, hold().spec)
    reply = impatient.client.post("/v1/fit", json=hold().spec)
    assert "REGFIT_MAX_RUN_SECONDS" in problem(reply, 422, "limit_exceeded")
    assert ended(impatient.client, job)["error"] == reply.json()
    assert impatient.metric("busy_workers") == 0


def test_a_body_that_stops_arriving_times_out(impatient):
    before = impatient.files()
    code, reply = read_reply(impatient.begin("POST /v1/datasets", b" " * 2 * MEGABYTE, Content_Length=3 * MEGABYTE))
    assert (code, reply["code"]) == (408, "transfer_stalled")
    assert impatient.files() == before


@pytest.mark.parametrize("sent", [b"", b"POST /v1/fit HTTP/1.1\r\nHost: local"])
def test_headers_that_stop_arriving_time_out(impatient, sent):
    connection = impatient.connect()
    connection.sendall(sent)
    assert connection.recv(1) == b""


def test_a_reply_that_is_not_read_times_out(impatient):
    connection = impatient.begin("POST /v1/fit", b'{"padding": 20000000}')
    assert connection.recv(12) == b"HTTP/1.1 200"
    assert eventually(lambda: not sockets_of(impatient, connection))


def test_a_connection_between_requests_has_not_stalled(impatient):
    connection = impatient.begin("GET /healthz")
    read_reply(connection)
    time.sleep(0.5)
    assert sockets_of(impatient, connection)


def test_endless_headers_are_refused(tight):
    connection = tight.connect()
    connection.sendall(b"GET /healthz HTTP/1.1\r\nCookie: ".ljust(64 * 1024 + 1, b"a"))
    assert connection.recv(12) == b"HTTP/1.1 400"


def test_some_disk_is_kept_free(start_server):
    server = start_server(scripted=True, min_free_disk_bytes=2**60)
    problem(server.client.post("/v1/datasets", content=npz()), 507, "disk_full")
    problem(server.client.post("/v1/jobs", json={}), 507, "disk_full")
    assert server.client.post("/v1/fit", json={}).status_code == 200
