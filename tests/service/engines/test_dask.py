"""What is particular to a cluster. test_engines.py has the rest."""

import os
import signal

import psutil
import pytest

from tests.clusters import Cluster, certificate, kill_tree
from tests.servers import Server, eventually, has_ended
from tests.service.calls import ended, npz, problem, read_reply, status, submit, upload

pytestmark = pytest.mark.scale_out


def why_not_ready(server):
    return server.client.get("/readyz").json().get("detail", "")


def test_a_dataset_goes_to_a_worker_once_and_leaves_when_it_is_deleted(scaled_out, cluster):
    client, id = scaled_out.client, upload(scaled_out.client, npz())
    replies = [client.post("/v1/fit", json={"dataset": id}).json() for _ in range(5)]
    assert all(reply["datasets"].startswith(str(cluster.folder)) for reply in replies)
    assert len({(reply["pid"], reply["written_at"]) for reply in replies}) == len({reply["pid"] for reply in replies})
    assert cluster.copies_of(id)
    client.delete(f"/v1/datasets/{id}")
    assert eventually(lambda: not cluster.copies_of(id))


def test_a_worker_keeps_no_more_datasets_than_it_is_told_to(start_server, cluster):
    client = start_server(scripted=True, dask_cache_bytes=1_000_000, **cluster.settings).client
    older, newer = (upload(client, npz(rows=20_000, seed=seed)) for seed in (1, 2))
    assert len({client.post("/v1/fit", json={"dataset": id}).json()["pid"] for id in (older, newer)}) == 1
    assert (len(cluster.copies_of(older)), len(cluster.copies_of(newer))) == (0, 1)


def test_an_idle_worker_takes_items_and_still_answers_calls(scaled_out, hold):
    fit = hold(items=4)
    job = submit(scaled_out.client, fit.spec)
    fit.begun(times=2)
    owner, helper = fit.pids
    assert scaled_out.client.post("/v1/fit", json={}).json()["pid"] == helper != owner
    fit.release()
    items = ended(scaled_out.client, job)["result"]["items"]
    assert items[:2] == [[0, owner], [1, helper]]
    assert len(fit.pids) == 4


def test_a_cancel_stops_the_helpers_too(scaled_out, hold):
    fit = hold(items=4)
    job = submit(scaled_out.client, fit.spec)
    fit.begun(times=2)
    assert scaled_out.client.post(f"{job}/cancel").json()["status"] == "cancelled"
    assert sorted(fit.stopped) == sorted(fit.pids)


def test_the_item_of_a_helper_that_dies_is_done_at_home(scaled_out, hold):
    fit = hold(items=2)
    connection = scaled_out.begin("POST /v1/fit", fit.body)
    os.kill(fit.begun(times=2), signal.SIGKILL)
    fit.release()
    assert read_reply(connection)[1]["items"] == [[0, fit.pids[0]], [1, fit.pids[0]]]


def test_replicas_share_the_workers_and_a_dead_ones_work_is_stopped(scaled_out, start_server, cluster, hold):
    other, fit = start_server(scripted=True, **cluster.settings), hold()
    other.begin("POST /v1/fit", fit.body)
    taken = fit.begun()
    assert taken not in {scaled_out.client.post("/v1/fit", json={}).json()["pid"] for _ in range(3)}
    other.kill()
    assert eventually(lambda: fit.stopped) == [taken]


def test_sigterm_stops_the_work_on_the_cluster_and_keeps_the_job(start_server, cluster, hold):
    server, fit = start_server(scripted=True, drain_seconds=0, **cluster.settings), hold()
    job = submit(server.client, fit.spec)
    fit.begun()
    server.process.terminate()
    assert server.process.wait(30) == 0
    assert fit.stopped == fit.pids
    assert all(line.startswith("{") for line in server.log.splitlines())
    fit.release()
    assert ended(start_server(scripted=True, **cluster.settings).client, job)["status"] == "succeeded"


def test_jobs_outlast_a_lost_scheduler_and_a_version_mismatch(tmp_path, start_server, hold):
    other_release = tmp_path / "packages" / "regfit-0.0.1.dist-info"
    other_release.mkdir(parents=True)
    (other_release / "METADATA").write_text("Metadata-Version: 2.1\nName: regfit\nVersion: 0.0.1\n")
    with Cluster(tmp_path, workers=0) as cluster:
        worker = cluster.start_worker()
        server, fit = start_server(scripted=True, max_job_attempts=1, **cluster.settings), hold()
        job = submit(server.client, fit.spec)
        fit.begun()

        kill_tree(cluster.scheduler)
        eventually(lambda: "scheduler cannot be reached" in why_not_ready(server))
        assert "scheduler" in problem(server.client.post("/v1/fit", json={}), 503, "not_ready")
        eventually(lambda: status(server.client, job) == "queued")
        kill_tree(worker)
        fit.release()

        cluster.start_scheduler(packages=other_release.parent)
        eventually(lambda: "The Dask scheduler has regfit 0.0.1" in why_not_ready(server))
        kill_tree(cluster.scheduler)
        cluster.start_scheduler()
        stranger = cluster.start_worker(packages=other_release.parent)
        eventually(lambda: "A Dask worker has regfit 0.0.1" in why_not_ready(server))
        assert "regfit 0.0.1" in problem(server.client.post("/v1/fit", json={}), 503, "not_ready")
        assert status(server.client, job) == "queued"

        kill_tree(stranger)
        cluster.start_worker()
        assert ended(server.client, job)["status"] == "succeeded"
        assert server.client.get("/readyz").status_code == 200


def test_a_worker_too_stuck_to_exit_is_restarted_on_a_cancel(scaled_out, hold):
    fit = hold()
    job = submit(scaled_out.client, fit.spec)
    worker = psutil.Process(fit.begun())
    worker.suspend()
    assert scaled_out.client.post(f"{job}/cancel").json()["status"] == "cancelled"
    assert has_ended(worker)


def test_a_certificate_that_the_cluster_does_not_trust_gets_no_workers(tmp_path):
    with Cluster(tmp_path, workers=0, tls=True) as cluster:
        settings = cluster.settings | certificate(tmp_path)
        with Server(tmp_path, scripted=True, wait_until_ready=False, **settings) as server:
            eventually(lambda: "scheduler cannot be reached" in why_not_ready(server))
            eventually(lambda: "certificate" in server.log.lower())
