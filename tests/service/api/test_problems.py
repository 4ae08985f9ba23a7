import json

import pytest

from tests.service.calls import SMALL_FIT, problem


@pytest.mark.parametrize("path", ["/v1/fit", "/v1/jobs"])
@pytest.mark.parametrize(
    ("change", "field"),
    [
        ({"lamda": 0.1}, "lamda"),
        ({"penalty": "salary"}, "penalty"),
        ({"lambda": "salary"}, "lambda"),
        ({"validation": {"folds": -1}}, "validation.folds"),
        ({"data": {"x": [[1, 2], [3, "salary"]], "y": [1, 2]}}, "data.x"),
    ],
)
def test_bad_input_names_its_field_and_is_not_echoed(client, path, change, field):
    reply = client.post(path, json=SMALL_FIT | change)
    problem(reply, 422, "invalid_input")
    assert reply.json()["errors"][0]["field"] == field
    assert "salary" not in reply.text


@pytest.mark.parametrize("path", ["/v1/fit", "/v1/jobs", "/v1/predict"])
@pytest.mark.parametrize("body", [b"", b"{", b"[]", b"\xff", b'{"lambda": NaN}', b'{"\\ud800": 1}', b"[" * 100_000])
def test_a_body_that_is_not_a_json_object_is_a_422(client, path, body):
    reply = client.post(path, content=body)
    assert reply.status_code == 422
    assert reply.json()["errors"]


def test_a_flood_of_faults_gets_a_short_reply(client):
    reply = client.post("/v1/fit", content=json.dumps(SMALL_FIT | {f"{n}{'x' * 1000}": 1 for n in range(100)}))
    problem(reply, 422, "invalid_input")
    assert len(reply.content) < 10_000


@pytest.mark.parametrize(
    ("url", "field"),
    [("/v1/jobs?limit=0", "limit"), ("/v1/datasets?cursor=x", "cursor"), ("/v1/jobs/1?wait=nan", "wait")],
)
def test_a_bad_parameter_is_named(client, url, field):
    reply = client.get(url)
    problem(reply, 422, "invalid_input")
    assert reply.json()["errors"][0]["field"] == field


def test_unknown_paths_and_methods_are_problem_documents(client):
    problem(client.get("/v2/fit"), 404, "not_found")
    reply = client.put("/v1/jobs")
    problem(reply, 405, "method_not_allowed")
    assert reply.headers["allow"] == "POST, GET"
