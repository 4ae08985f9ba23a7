import json
import re
import subprocess
import sys

import pytest

from tests.servers import ROOT, Server

DOCUMENT = json.loads((ROOT / "openapi.json").read_text())
OPERATIONS = [operation for path in DOCUMENT["paths"].values() for operation in path.values()]


def objects_in(value):
    if isinstance(value, dict):
        yield value
    if isinstance(value, dict | list):
        for part in value.values() if isinstance(value, dict) else value:
            yield from objects_in(part)


def test_the_committed_document_is_fresh(client):
    assert client.get("/openapi.json").json() == DOCUMENT, "Run `make openapi`."


def test_it_has_nothing_that_generators_mishandle():
    for schema in objects_in(DOCUMENT):
        assert not schema.keys() & {"anyOf", "oneOf", "prefixItems", "const"}, schema
        assert schema.get("type") != "null"
        if schema.get("type") == "number":
            assert schema["format"] == "double"


def test_its_references_and_its_schemas_match():
    referenced = {schema["$ref"].rpartition("/")[2] for schema in objects_in(DOCUMENT) if "$ref" in schema}
    assert referenced == DOCUMENT["components"]["schemas"].keys()
    assert all(name.isalnum() for name in referenced)
    assert "HTTPValidationError" not in referenced


def test_each_operation_has_a_readable_id_and_one_success():
    ids = [operation["operationId"] for operation in OPERATIONS]
    assert len(set(ids)) == len(ids)
    assert all(re.fullmatch("[a-z]+(_[a-z]+)?", id) for id in ids)
    for operation in OPERATIONS:
        assert sum(status.startswith("2") for status in operation["responses"]) == 1


@pytest.mark.parametrize("path", ["/v1/fit", "/v1/predict"])
def test_the_examples_in_the_docs_run(client, path):
    examples = DOCUMENT["paths"][path]["post"]["requestBody"]["content"]["application/json"]["examples"]
    assert examples
    for example in examples.values():
        reply = client.post(path, json=example["value"])
        assert reply.status_code == 200, reply.text


def test_the_docs_page_needs_no_other_host(client):
    page = client.get("/docs").text
    assert "://" not in page
    assets = re.findall(r'(?:src|href)="([^"]+)"', page)
    assert assets
    assert all(client.get(asset).status_code == 200 for asset in assets)


def test_generated_requests_get_no_500_and_no_reply_outside_the_schema(tmp_path):
    checks = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"
    with Server(tmp_path) as server:
        command = [sys.executable, "-m", "schemathesis.cli", "run", f"{server.url}/openapi.json", "--checks", checks]
        command += ["--seed", "1", "--max-examples", "15", "--generation-database", "none"]
        run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert run.returncode == 0, run.stdout + run.stderr
        assert server.metric("requests_total", operation="fit", status="200") > 0
        assert [job for job in server.events("job attempt ended") if "trace" in job] == []
