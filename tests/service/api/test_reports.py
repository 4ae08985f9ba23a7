import psutil

from tests.servers import ROOT


def test_a_report_outlives_its_dataset_and_is_drawn_by_a_worker(server, client):
    file = (ROOT / "examples/diabetes.csv").read_bytes().replace(b"bmi", b"<b>bmi</b>")
    dataset = client.post("/v1/datasets", content=file).json()["id"]
    request = {"data": {"dataset_id": dataset, "target": "progression"}, "penalty": "lasso"}
    job = f"/v1/jobs/{client.post('/v1/jobs', json=request).json()['id']}"
    assert client.get(job, params={"wait": 100}).json()["status"] == "succeeded"
    assert client.delete(f"/v1/datasets/{dataset}").status_code == 204

    report = client.get(f"{job}/report")
    assert (report.status_code, report.headers["content-type"]) == (200, "text/html; charset=utf-8")
    assert {"default-src 'none'", "sandbox"} <= set(report.headers["content-security-policy"].split("; "))
    assert report.text.count("<svg") == 4
    assert "&lt;b&gt;bmi&lt;/b&gt;" in report.text
    if psutil.LINUX:
        assert not any("matplotlib" in mapped.path for mapped in psutil.Process(server.process.pid).memory_maps())

    client.delete(job)
    assert client.get(f"{job}/report").json()["code"] == "job_not_found"


def test_only_a_job_that_has_succeeded_has_a_report_and_only_for_its_tenant(keyed):
    job = f"/v1/jobs/{keyed.ann.post('/v1/jobs', json={'fail': 'no'}).json()['id']}"
    assert keyed.ann.get(job, params={"wait": 100}).json()["status"] == "failed"
    assert [client.get(f"{job}/report").status_code for client in (keyed.ann, keyed.bob, keyed.client)] == [
        409,
        404,
        401,
    ]
    keyed.ann.delete(job)
