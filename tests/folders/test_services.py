"""Folders through a real server, on its own workers and on Dask's, and on a mock of S3."""

import os
import subprocess
import sys

import boto3
import httpx
import pytest
from numpy.testing import assert_allclose

from tests.clusters import Cluster, free_port, kill_tree
from tests.fitting.calls import fit, refusal
from tests.folders.parquet import columns_for, records_of
from tests.servers import Server, eventually
from tests.service.calls import ended

REQUEST = {"data": {"parquet_folder": "table", "target": "y", "fold_column": "fold"}, "penalty": "lasso"}


def check_service(server, columns, loss):
    request = REQUEST | {"loss": loss, "path_length": 10}
    result = server.client.post("/v1/fit", json=request).raise_for_status().json()
    data = {"records": (records := records_of(columns)), "target": "y", "fold_column": "fold"}
    held = fit(data, penalty="lasso", loss=loss, path_length=10)
    assert_allclose(result["coefficients"], held["coefficients"], rtol=1e-6)
    job = server.client.post("/v1/jobs", json=request).raise_for_status().json()["id"]
    assert ended(server.client, f"/v1/jobs/{job}")["status"] == "succeeded"
    assert server.client.get(f"/v1/jobs/{job}/report").status_code == 200
    predicted = server.client.post("/v1/predict", json={"job_id": job, "data": {"records": records[:3]}})
    assert len(predicted.json()["predictions"]) == 3
    absent = server.client.post("/v1/jobs", json=request | {"data": {"parquet_folder": "other", "target": "y"}})
    assert absent.status_code == 404


def test_on_the_local_engine(folders, tmp_path):
    folders.write(columns := columns_for("squared"))
    with Server(tmp_path, workers=1, parquet_root=folders.root) as server:
        check_service(server, columns, "squared")


@pytest.mark.scale_out
def test_on_dask(folders, tmp_path):
    folders.write(columns := columns_for("poisson"))
    with Cluster(tmp_path) as cluster, Server(tmp_path, parquet_root=folders.root, **cluster.settings) as server:
        check_service(server, columns, "poisson")


@pytest.fixture
def bucket(monkeypatch):
    """Every setting is explicit, so that no library looks elsewhere for credentials."""
    endpoint = f"http://127.0.0.1:{(port := free_port())}"
    for name in list(os.environ):
        if name.upper().startswith(("AWS_", "FSSPEC_")) or name.upper().endswith("_PROXY"):
            monkeypatch.delenv(name)
    for name, value in {
        "ACCESS_KEY_ID": "dummy",
        "SECRET_ACCESS_KEY": "dummy",
        "ENDPOINT_URL": endpoint,
        "DEFAULT_REGION": "us-east-1",
        "EC2_METADATA_DISABLED": "true",
        "CONFIG_FILE": os.devnull,
        "SHARED_CREDENTIALS_FILE": os.devnull,
    }.items():
        monkeypatch.setenv(f"AWS_{name}", value)

    def answers():
        try:
            return httpx.get(endpoint, trust_env=False)
        except httpx.ConnectError:
            return None

    mock = subprocess.Popen(
        [sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", str(port)], stderr=subprocess.DEVNULL
    )
    try:
        eventually(answers, seconds=120)
        keys = {"aws_access_key_id": "dummy", "aws_secret_access_key": "dummy"}
        yield boto3.resource("s3", endpoint_url=endpoint, **keys).create_bucket(Bucket="lake")
    finally:
        kill_tree(mock)


def test_on_s3(folders, bucket):
    table = folders.write(columns_for("squared"))
    expected = folders.fit(penalty="lasso")
    for path in table.iterdir():
        for folder in ("root/table/day=1", "root/table2", "private"):
            bucket.put_object(Key=f"{folder}/{path.name}", Body=path.read_bytes())
    for marker in ("root/table/", "root/table/day=1/", "root/table/_SUCCESS"):
        bucket.put_object(Key=marker, Body=b"")
    folders.root = "s3://lake/root"
    assert folders.fit(penalty="lasso")["coefficients"] == expected["coefficients"]
    for path in ("../private", "s3://lake/private", "tab"):
        assert refusal(folders.fit, {"parquet_folder": path}, penalty="lasso").field == "data.parquet_folder"
    bucket.put_object(Key="root/table/notes", Body=b"A file that came later.")
    assert "'table/notes' is not Parquet" in refusal(folders.fit, penalty="lasso").message
