from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest

from tests.clusters import Cluster, Postgres
from tests.servers import Server, eventually
from tests.service.calls import Held

_DEPLOYMENTS = ["scripted", pytest.param("scaled_out", marks=pytest.mark.scale_out)]


@pytest.fixture(scope="session")
def _scripted(tmp_path_factory):
    settings = {"cores": 4, "memory_budget_bytes": 10**9, "max_memory_wait_seconds": 60, "max_queued_jobs": 3}
    with Server(tmp_path_factory.mktemp("scripted"), scripted=True, **settings) as running:
        yield running


def _idle(server):
    eventually(lambda: (server.metric("warm_workers"), server.metric("busy_workers")) == (2, 0))
    yield server
    for job in server.client.get("/v1/jobs").json()["items"]:
        server.client.delete(f"/v1/jobs/{job['id']}")


@pytest.fixture
def scripted(_scripted):
    """A shared server without keys whose two workers are scripted, warm and idle."""
    yield from _idle(_scripted)


@pytest.fixture(scope="session")
def postgres():
    with Postgres() as running:
        yield running


@pytest.fixture(scope="session")
def cluster(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("cluster")) as running:
        yield running


@pytest.fixture(scope="session")
def _scaled_out(tmp_path_factory, postgres, cluster):
    settings = {"database_url": postgres.new_database(), "max_queued_jobs": 3, **cluster.settings}
    with Server(tmp_path_factory.mktemp("scaled-out"), scripted=True, **settings) as running:
        yield running


@pytest.fixture
def scaled_out(_scaled_out):
    """The same as `scripted`, on Dask and PostgreSQL."""
    # A worker that the last test killed may still be listed as warm.
    eventually(lambda: _both_workers_answer(_scaled_out))
    yield from _idle(_scaled_out)


def _both_workers_answer(server):
    with ThreadPoolExecutor() as threads:
        replies = threads.map(lambda _: server.client.post("/v1/fit", json={}), range(2))
        return len({reply.json().get("pid") for reply in replies} - {None}) == 2


@pytest.fixture(params=_DEPLOYMENTS)
def deployed(request):
    """Runs the test on `scripted`, and on `scaled_out`."""
    return request.getfixturevalue(request.param)


@pytest.fixture(params=_DEPLOYMENTS)
def deploy(request, start_server):
    """The same for a server of the test's own. Takes its settings."""
    engine = request.getfixturevalue("cluster").settings if request.param == "scaled_out" else {}
    return partial(start_server, scripted=True, **engine)


@pytest.fixture(scope="session")
def _keyed(tmp_path_factory):
    keys = "ann:secret-a,bob:secret-b, cat : secret-c,ann:second:secret-a"
    with Server(tmp_path_factory.mktemp("keyed"), scripted=True, api_keys=keys) as running:
        running.ann, running.bob, running.cat = (running.client_with(f"secret-{letter}") for letter in "abc")
        yield running


@pytest.fixture
def keyed(_keyed):
    """A shared server with three scripted workers, and a client for each of its tenants: `ann`, `bob` and `cat`."""
    eventually(lambda: _keyed.metric("busy_workers") == 0)
    return _keyed


@pytest.fixture
def hold(tmp_path):
    """Makes scripted fits that run until they are released, or the test ends."""
    made = []

    def make(**script):
        made.append(Held(tmp_path, **script))
        return made[-1]

    yield make
    for held in made:
        held.release()
