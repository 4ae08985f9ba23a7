import re

from tests.servers import eventually
from tests.service.calls import ended, problem, submit


def logged(server, reply):
    id = reply.headers["x-request-id"]
    return eventually(lambda: [entry for entry in server.events("request") if entry["request_id"] == id])[0]


def test_a_request_is_logged_under_the_id_in_its_reply(keyed):
    entry = logged(keyed, keyed.ann.post("/v1/fit", json={}))
    assert (entry["operation"], entry["status"], entry["tenant"]) == ("fit", 200, "ann")


def test_a_callers_request_id_is_kept_only_if_it_is_plain(scripted):
    def id_for(offered):
        return scripted.client.get("/healthz", headers={"X-Request-ID": offered}).headers["x-request-id"]

    assert id_for("trace-17") == "trace-17"
    assert re.fullmatch("[0-9a-f]{24}", id_for('"} {"event": "x'))


def test_neither_logs_nor_metrics_hold_data_or_keys(keyed):
    keyed.ann.get("/v1/jobs/salary-figures?wait=salary-figures")
    keyed.ann.get("/salary-figures")
    keyed.client_with("secret-wrong").get("/v1/jobs")
    ended(keyed.ann, submit(keyed.ann, {"fail": "salary-figures"}, key="salary-figures"))
    reply = keyed.ann.post("/v1/fit", json={"fail": "salary-figures"})

    problem(reply, 500, "internal_error")
    assert logged(keyed, reply)["trace"].endswith("RuntimeError")
    for text in (reply.text, keyed.log, keyed.client.get("/metrics").text):
        assert "salary" not in text
        assert "secret" not in text


def test_metrics_count_requests_fits_and_the_queue(scripted, hold):
    def counts():
        requests = scripted.metric("requests_total", operation="fit", status="200")
        return requests, scripted.metric("task_seconds_count", task="fit")

    before = counts()
    scripted.client.post("/v1/fit", json={})
    assert counts() == (before[0] + 1, before[1] + 1)

    fit = hold()
    for _ in range(3):
        submit(scripted.client, fit.spec)
    fit.begun()
    assert (scripted.metric("jobs", status="running"), scripted.metric("jobs", status="queued")) == (1, 2)
