import os
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.servers import Server

# Before anything imports numba, whose cache does not tell checked kernels from unchecked ones.
os.environ["NUMBA_BOUNDSCHECK"] = "1"
os.environ["NUMBA_CACHE_DIR"] = str(Path(__file__).parent.parent / "build" / "checked-kernels")


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """A real `regfit serve` with default settings, shared by every test that does it no harm."""
    with Server(tmp_path_factory.mktemp("server")) as running:
        yield running


@pytest.fixture(scope="session")
def client(server):
    """An httpx client for the shared server."""
    return server.client


@pytest.fixture
def start_server(tmp_path):
    """Starts servers of the test's own, all on one data folder. Takes the arguments of `Server`."""
    with ExitStack() as stack:
        yield lambda **options: stack.enter_context(Server(tmp_path, **options))
