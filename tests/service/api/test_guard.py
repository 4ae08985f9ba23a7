import stat

import pytest

from tests.service.calls import ended, npz, problem, read_reply, submit, upload


@pytest.mark.parametrize("host", ["localhost", "LOCALHOST:8000", "127.0.0.1:1234", "[::1]:8000"])
def test_without_keys_local_names_are_served(scripted, host):
    assert scripted.client.get("/v1/jobs", headers={"Host": host, "Origin": f"http://{host}"}).status_code == 200


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "example.com"},
        {"Host": "localhost.example.com"},
        {"Host": "127.0.0.1.example.com"},
        {"Host": "[::1"},
        {"Origin": "https://example.com"},
        {"Origin": "null"},
    ],
)
def test_without_keys_foreign_hosts_and_origins_are_refused(scripted, headers):
    problem(scripted.client.post("/v1/jobs", json={}, headers=headers), 403, "foreign_host")


def test_with_keys_any_host_name_is_served(keyed):
    assert keyed.ann.get("/v1/jobs", headers={"Host": "regfit.example.com"}).status_code == 200


@pytest.mark.parametrize("authorization", [b"", b"Bearer", b"Bearer secret-", b"Basic secret-a", b"Bearer \xff"])
def test_a_wrong_key_is_refused(keyed, authorization):
    reply = keyed.client.get("/v1/jobs", headers={b"Authorization": authorization})
    problem(reply, 401, "unauthorized")
    assert reply.headers["www-authenticate"] == "Bearer"


def test_the_key_is_checked_before_the_body_is_read(keyed):
    assert read_reply(keyed.begin("POST /v1/datasets", Content_Length=10**12))[0] == 401


def test_every_documented_operation_needs_a_key_except_monitoring(keyed):
    for path, operations in keyed.client.get("/openapi.json").json()["paths"].items():
        for method in operations:
            assert keyed.client.request(method, path).status_code == (401 if path.startswith("/v1/") else 200)
    assert keyed.client.get("/docs/assets/swagger-ui.css").status_code == 200


def test_a_tenant_sees_only_its_own_datasets(keyed):
    id = upload(keyed.ann, npz())
    problem(keyed.bob.get(f"/v1/datasets/{id}"), 404, "dataset_not_found")
    problem(keyed.bob.delete(f"/v1/datasets/{id}"), 404, "dataset_not_found")
    problem(keyed.bob.post("/v1/jobs", json={"needs": [id]}), 404, "dataset_not_found")
    assert keyed.bob.get("/v1/datasets").json() == {"items": []}
    assert upload(keyed.cat, npz()) != id
    assert keyed.client_with("second:secret-a").get(f"/v1/datasets/{id}").status_code == 200


def test_a_tenant_sees_only_its_own_jobs(keyed):
    job = submit(keyed.ann, {}, key="shared")
    for reply in (keyed.bob.get(job), keyed.bob.post(f"{job}/cancel"), keyed.bob.delete(job)):
        problem(reply, 404, "job_not_found")
    assert job.rpartition("/")[2] not in keyed.bob.get("/v1/jobs").text
    assert submit(keyed.bob, {"padding": 1}, key="shared") != job
    assert ended(keyed.ann, job)["status"] == "succeeded"


def test_beyond_loopback_a_key_is_made_kept_and_needed(start_server):
    server = start_server(scripted=True, wait_until_ready=False, host="0.0.0.0")
    key_file = server.data_dir / "api-key"
    key = key_file.read_text().strip()
    assert stat.S_IMODE(key_file.stat().st_mode) == 0o600
    assert str(key_file) in server.log
    assert key not in server.log
    problem(server.client.get("/v1/jobs"), 401, "unauthorized")
    assert server.client_with(key).get("/v1/jobs").status_code == 200
