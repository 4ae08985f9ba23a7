"""Jobs and hang-ups with the real solvers behind them."""

import json

import pytest

from tests.servers import eventually
from tests.service.calls import SMALL_FIT, ended, npz, problem, submit, upload

NEW_ROWS = {"x": [[1, 1], [5, 2]]}


@pytest.fixture(scope="module")
def long_fit(client):
    """Hundreds of paths on wide data: far longer than any test waits."""
    data = {"dataset_id": upload(client, npz(rows=400, columns=1000))}
    return {"data": data, "penalty": "lasso", "validation": {"method": "kfold", "folds": 200}}


def test_a_job_gives_the_result_of_a_call_and_predicts_like_it(client):
    result = client.post("/v1/fit", json=SMALL_FIT).json()
    job = ended(client, submit(client, SMALL_FIT))
    for timed in (result, job["result"]):
        del timed["diagnostics"]["seconds"]
    assert job["result"] == result

    by_model = client.post("/v1/predict", json={"model": result["model"], "data": NEW_ROWS}).json()
    assert len(by_model["predictions"]) == 2
    assert client.post("/v1/predict", json={"job_id": job["id"], "data": NEW_ROWS}).json() == by_model


@pytest.mark.parametrize("job_id", ["0" * 32, "..", "../datasets"])
def test_predicting_from_an_unknown_job_is_a_404(client, job_id):
    problem(client.post("/v1/predict", json={"job_id": job_id, "data": NEW_ROWS}), 404, "job_not_found")


def test_progress_moves_and_a_cancel_stops_the_solver(server, client, long_fit):
    job = submit(client, long_fit)
    first = eventually(lambda: client.get(job).json()["progress"])
    eventually(lambda: first < client.get(job).json()["progress"] < 1)
    problem(client.delete(f"/v1/datasets/{long_fit['data']['dataset_id']}"), 409, "dataset_in_use")

    cancelled = client.post(f"{job}/cancel").json()
    assert cancelled["status"] == "cancelled"
    assert server.metric("busy_workers") == 0
    problem(client.post("/v1/predict", json={"job_id": cancelled["id"], "data": NEW_ROWS}), 409, "job_has_no_result")


def test_a_hang_up_stops_the_solver(server, long_fit):
    connection = server.begin("POST /v1/fit", json.dumps(long_fit).encode(), X_Request_ID="hung-up")
    eventually(lambda: server.metric("busy_workers") == 1)
    connection.close()
    (entry,) = eventually(lambda: [entry for entry in server.events("request") if entry["request_id"] == "hung-up"])
    assert entry["status"] == 499
    assert server.metric("busy_workers") == 0


def test_a_key_cannot_fit_or_predict_with_what_another_stored(start_server):
    server = start_server(api_keys="ann:secret-a,bob:secret-b")
    ann, bob = server.client_with("secret-a"), server.client_with("secret-b")
    spec = {"data": {"dataset_id": upload(ann, npz(columns=2))}, "penalty": "ridge", "lambda": 1}
    prediction = {"job_id": ended(ann, submit(ann, spec))["id"], "data": NEW_ROWS}
    for path, body in [("/v1/fit", spec), ("/v1/jobs", spec), ("/v1/predict", prediction)]:
        assert ann.post(path, json=body).is_success
        problem(bob.post(path, json=body), 404, "job_not_found" if body is prediction else "dataset_not_found")
