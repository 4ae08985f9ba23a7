import pytest

from tests.servers import Server, eventually
from tests.service.calls import Held


@pytest.fixture(scope="session")
def _scripted(tmp_path_factory):
    settings = {"cores": 4, "memory_budget_bytes": 10**9, "max_memory_wait_seconds": 60, "max_queued_jobs": 3}
    with Server(tmp_path_factory.mktemp("scripted"), scripted=True, **settings) as running:
        yield running


@pytest.fixture
def scripted(_scripted):
    """A shared server without keys whose two workers are scripted, warm and idle."""
    eventually(lambda: (_scripted.metric("warm_workers"), _scripted.metric("busy_workers")) == (2, 0))
    yield _scripted
    for job in _scripted.client.get("/v1/jobs").json()["items"]:
        _scripted.client.delete(f"/v1/jobs/{job['id']}")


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
