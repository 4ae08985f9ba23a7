"""The real solvers on a cluster that speaks TLS, with PostgreSQL."""

import io
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from tests.clusters import Cluster
from tests.servers import Server, eventually
from tests.service.calls import ended, npz, problem, submit, upload

pytestmark = pytest.mark.scale_out


@pytest.fixture(scope="module")
def secure_cluster(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("cluster"), tls=True) as running:
        yield running


@pytest.fixture(scope="module")
def real(tmp_path_factory, secure_cluster, postgres):
    with Server(tmp_path_factory.mktemp("real"), database_url=postgres.new_database(), **secure_cluster.settings) as up:
        eventually(lambda: up.metric("warm_workers") == 2, seconds=600)
        yield up


def tasks_run(cluster, name):
    from distributed import Client, Security

    cert, key = (str(cluster.settings[f"dask_tls_{part}"]) for part in ("cert", "key"))
    security = Security(tls_ca_file=cert, tls_client_cert=cert, tls_client_key=key)
    with Client(cluster.address, security=security) as client:
        prefixes = client.run_on_scheduler(
            lambda dask_scheduler: {
                key: found.state_counts["memory"] for key, found in dask_scheduler.task_prefixes.items()
            }
        )
    return prefixes.get(name, 0)


@pytest.mark.skipif("CONFORMANCE" not in os.environ, reason="CONFORMANCE names the folder of the conformance cases.")
def test_every_conformance_file_passes(real):
    command = [sys.executable, Path(os.environ["CONFORMANCE"]) / "check.py", real.url]
    checked = subprocess.run(command, capture_output=True, text=True)
    assert checked.returncode == 0, checked.stdout + checked.stderr


def test_folds_spread_over_the_workers_and_give_the_result_of_one_process(real, secure_cluster):
    from service.work import fit
    from service.work.context import Context

    file = npz(rows=200, columns=400)
    options = {"penalty": "lasso", "validation": {"method": "kfold", "folds": 100, "nested": False}}
    before = tasks_run(secure_cluster, "regfit_help_with")
    job = ended(real.client, submit(real.client, {"data": {"dataset_id": upload(real.client, file)}, **options}))
    assert tasks_run(secure_cluster, "regfit_help_with") > before + 1

    arrays = {name: values.tolist() for name, values in np.load(io.BytesIO(file)).items()}
    alone = json.loads(fit.run(json.dumps({"data": arrays, **options}).encode(), Context()))
    assert job["result"]["coefficients"] == pytest.approx(alone["coefficients"], rel=1e-9)
    for field in ("error", "standard_error"):
        assert job["result"]["held_out"][field] == pytest.approx(alone["held_out"][field], rel=1e-6)


def test_a_table_is_uploaded_fitted_predicted_from_and_reported(real):
    client, table = real.client, "a,b,y\n" + "".join(f"{n},{'pq'[n % 2]},{2 * n + n % 2}\n" for n in range(30))
    data = {"dataset_id": client.post("/v1/datasets?format=csv", content=table).json()["id"], "target": "y"}
    job = ended(client, submit(client, {"data": data, "penalty": "none"}))
    rows = {"records": [{"a": 100, "b": "q"}]}
    predicted = client.post("/v1/predict", json={"job_id": job["id"], "data": rows})
    assert predicted.json()["predictions"] == pytest.approx([201])
    problem(client.post("/v1/predict", json={"job_id": "0" * 32, "data": rows}), 404, "job_not_found")
    assert "<html" in client.get(f"/v1/jobs/{job['id']}/report").text


def test_the_solvers_own_time_limit_holds_while_folds_are_spread(real):
    data = {"dataset_id": upload(real.client, npz(rows=400, columns=1000))}
    spec = {"data": data, "penalty": "lasso", "validation": {"method": "kfold", "folds": 400}}
    problem(real.client.post("/v1/fit", json=spec | {"solver": {"time_limit": 1}}), 422, "time_limit_exceeded")
